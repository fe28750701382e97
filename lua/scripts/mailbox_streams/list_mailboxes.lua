-- flags: no-writes
-- Returns the queues that have an open mailbox stream, and that the caller may read.
local caller = require('access/caller')
local enter = require('access/enter')

local refusal = enter('member')
if refusal then
  return refusal
end

local queues = {}
for _, queue in ipairs(redis.call('HKEYS', keys.mailbox_streams)) do
  queues[#queues + 1] = caller.may('read', 'queue:' .. queue) and queue or nil
end
return queues
