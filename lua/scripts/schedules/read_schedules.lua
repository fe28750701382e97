-- flags: no-writes
-- Reads stored schedules in the order of their names, leaving out those of queues that the caller
-- may not read.
--   args.from, args.to  the range of names, as ZRANGEBYLEX takes it
--   args.count          how many schedules to look at
-- Returns {now, the last name looked at if more may follow, {name, record, job} for each}.
local caller = require('access/caller')
local enter = require('access/enter')
local partition = require('base/partition')
local stored_schedules = require('jobs/stored_schedules')

local BYTES_PER_CALL = 1024 * 1024

local refusal = enter('member')
if refusal then
  return refusal
end

local found, bytes = {}, 0
local names =
  redis.call('ZRANGEBYLEX', keys.schedule_names, args.from, args.to, 'LIMIT', 0, args.count + 1)
for i, name in ipairs(names) do
  if i > tonumber(args.count) or bytes > BYTES_PER_CALL then
    return { partition.now, names[i - 1], found }
  end
  local schedule = stored_schedules.read(name)
  if schedule and caller.may('read', 'queue:' .. schedule.queue) then
    local job = stored_schedules.job(name)
    found[#found + 1], bytes = { name, schedule.text, job }, bytes + #job
  end
end
return { partition.now, false, found }
