-- flags: allow-oom
-- Returns the first reply to a request, or nil if it has not been carried out.
local request = require('request')

local refusal, reply = request.enter()
return refusal or reply or false
