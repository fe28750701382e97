-- flags: allow-oom
-- Cancels an unfinished job. If a worker holds it, that worker's result will be refused.
-- If the rest of ARGV is not empty, a job that a worker holds is spared.
-- Returns "done", "spared", "finished" if the job had already ended, or "missing".
local overrule = require('overrule')
local request = require('request')

local refusal, reply = request.enter('administer')
if refusal or reply then
  return refusal or reply
end

return request.remember(overrule.cancel(args.id, ARGV[args.rest]))
