-- flags: allow-oom
-- Writes something, for a WAIT on the same connection to wait for. It needs no arguments.
local partition = require('partition')

local format = redis.call('HGET', keys.meta, 'format')
if not format then
  return redis.error_reply('the partition is not there')
elseif tonumber(format) > partition.FORMAT then
  return partition.refuse('format', format)
end
return redis.call('HINCRBY', keys.meta, 'marks', 1)
