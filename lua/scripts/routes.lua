-- flags: allow-oom
-- Returns {installation, every "<queue>\t<task>" that has been enqueued on}, or nil if the caller
-- is up to date. Routes are only ever added, so their number tells.
--   args.known  "<installation> <number of routes>", as the caller last saw them
local partition = require('partition')
local silence = require('silence')

local refusal = partition.enter()
if refusal then
  return refusal
end

silence.note_worker()
if args.known == partition.installation .. ' ' .. redis.call('SCARD', keys.routes) then
  return false
end
return { partition.installation, redis.call('SMEMBERS', keys.routes) }
