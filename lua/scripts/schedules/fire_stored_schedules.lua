-- Fires ticks of this queue's stored schedules, on the authority of whoever stored them. The rest
-- of ARGV has four fields for each schedule: its name, its record as the caller has read it, its
-- latest tick that is due or 0, and its next tick. A schedule whose record has changed since is
-- left alone, so each tick fires once, however many workers try and whatever is edited meanwhile.
-- Returns {name, tick} for each tick that was skipped.
local enter = require('access/enter')
local partition = require('base/partition')
local stored_schedules = require('jobs/stored_schedules')
local ticks = require('jobs/ticks')

local ID_LENGTH = 24
local BYTES_PER_CALL = 1024 * 1024

local refusal = enter('member')
if refusal then
  return refusal
end

local skipped, bytes = {}, 0

local function fire(schedule, tick)
  local header, payload = stored_schedules.job_at(schedule.name, tick)
  local digest = redis.sha1hex('\2' .. schedule.name .. ' ' .. partition.integer(tick))
  local id = string.sub(digest, 1, ID_LENGTH)
  if not (header and ticks.fire(schedule, schedule.overlap, id, header, payload)) then
    schedule.skipped, skipped[#skipped + 1] = schedule.skipped + 1, { schedule.name, tick }
  end
  schedule.last_tick, bytes = tick, bytes + #(payload or '')
end

for i = args.rest, #ARGV, 4 do
  local schedule, tick = stored_schedules.read(ARGV[i]), tonumber(ARGV[i + 2])
  if schedule and schedule.text == ARGV[i + 1] and schedule.queue == args.queue
    and tick <= partition.now and bytes < BYTES_PER_CALL then
    tick = math.max(tick, schedule.owed)
    if tick > 0 then
      fire(schedule, tick)
    end
    schedule.counts_from, schedule.owed = math.max(schedule.counts_from, tick), 0
    stored_schedules.write(schedule, ARGV[i + 3])
  end
end
return skipped
