-- flags: no-writes
-- Returns {Redis's clock, how many entries this queue's mailbox stream has, the oldest one's id}.
local enter = require('access/enter')
local partition = require('base/partition')

local refusal = enter('read')
if refusal then
  return refusal
end

local oldest = redis.call('XRANGE', keys.mailbox, '-', '+', 'COUNT', 1)[1]
return { partition.clock, redis.call('XLEN', keys.mailbox), oldest and oldest[1] or '' }
