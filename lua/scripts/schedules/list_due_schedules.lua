-- flags: allow-oom
-- Returns {now, {name, record} for some stored schedules that a worker must look at}.
--   args.spread  a random number, by which workers choose different schedules when many are due
local enter = require('access/enter')
local partition = require('base/partition')
local stored_schedules = require('jobs/stored_schedules')

local PER_CALL = 200
local MOST_PAGES = 16

local refusal = enter('member')
if refusal then
  return refusal
end

local now, due = partition.integer(partition.now), {}
local pages = math.floor(redis.call('ZCOUNT', keys.schedule_ticks, '-inf', now) / PER_CALL)
local skipped = args.spread % math.max(math.min(pages, MOST_PAGES), 1) * PER_CALL
local names =
  redis.call('ZRANGEBYSCORE', keys.schedule_ticks, '-inf', now, 'LIMIT', skipped, PER_CALL)
for _, name in ipairs(names) do
  local schedule = stored_schedules.read(name)
  if schedule then
    due[#due + 1] = { name, schedule.text }
  else
    stored_schedules.remove(name) -- Redis has evicted it, which a sweep records.
  end
end
return { partition.now, due }
