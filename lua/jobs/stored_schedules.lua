-- Stored schedules, which callers make at run time. In the hash `schedules`:
--   \2<name>  "<counts from> <owed> <last tick> <skipped> <paused> <overlap> <last job>\t<queue>\t"
--             and the timing, which only Python reads
--   \3<name>  "<header>\n<payload>" of each tick's job
-- Only ticks later than <counts from> are still to fire. <owed> is a tick of an earlier timing that
-- was due when that timing was replaced, or 0.
-- The sorted set `schedule_ticks` has the names by when a worker must next look at them: at the
-- next tick, or at once if that has yet to be worked out. `schedule_names` has them all with score
-- 0.
local clock_steps = require('base/clock_steps')
local epochs = require('base/epochs')
local partition = require('base/partition')
local size_checks = require('base/size_checks')
local wakeup = require('queue/wakeup')

local stored_schedules = {}

local CORRECTED_PER_CALL = 200

-- Returns a schedule, with its stored form as `text`, or nil.
function stored_schedules.read(name)
  local text = redis.call('HGET', keys.schedules, '\2' .. name)
  local counts_from, owed, last_tick, skipped, paused, overlap, last_job, queue, timing =
    string.match(text or '', '^(%d+) (%d+) (%d+) (%d+) (%d) (%d) (%w*)\t([^\t]*)\t(.*)$')
  return counts_from and {
    name = name, text = text, counts_from = tonumber(counts_from), owed = tonumber(owed),
    last_tick = tonumber(last_tick), skipped = tonumber(skipped), is_paused = paused == '1',
    overlap = overlap == '1', last_job = last_job, queue = queue, timing = timing,
  }
end

-- Stores a schedule. A worker is to look at it at the instant `due`, if that is given.
function stored_schedules.write(schedule, due)
  local text = string.format('%d %d %d %d %d %d %s\t', schedule.counts_from, schedule.owed,
    schedule.last_tick, schedule.skipped, schedule.is_paused and 1 or 0,
    schedule.overlap and 1 or 0, schedule.last_job) .. schedule.queue .. '\t' .. schedule.timing
  if redis.call('HSET', keys.schedules, '\2' .. schedule.name, text) == 1 then
    size_checks.count('schedules', 1)
  end
  redis.call('ZADD', keys.schedule_names, 0, schedule.name)
  -- If Redis has evicted the schedule's next tick, a worker must work it out again.
  due = due or redis.call('ZSCORE', keys.schedule_ticks, schedule.name) or 0
  local score = schedule.is_paused and '+inf' or due
  if redis.call('ZADD', keys.schedule_ticks, score, schedule.name) == 1 then
    redis.call('HINCRBY', keys.meta, 'stored_schedules', 1)
  end
end

-- Stores a schedule whose ticks are to count from now, and has a worker work out the next one.
function stored_schedules.restart(schedule)
  schedule.counts_from = partition.now
  stored_schedules.write(schedule, 0)
  wakeup.wake(keys.errand)
end

-- Returns the next tick that a worker has worked out for a schedule, if that tick is due.
function stored_schedules.due_tick(name)
  local tick = tonumber(redis.call('ZSCORE', keys.schedule_ticks, name) or '')
  return tick and tick > 0 and tick <= partition.now and tick or nil
end

-- Returns "<header>\n<payload>" of a schedule's jobs.
function stored_schedules.job(name)
  return redis.call('HGET', keys.schedules, '\3' .. name) or '\n'
end

function stored_schedules.set_job(name, header, payload)
  size_checks.count('schedules',
    redis.call('HSET', keys.schedules, '\3' .. name, header .. '\n' .. payload))
end

-- Returns the header and the payload of a tick's job. The stored header has the start 0, and so
-- does its mark if it is of a job by name.
function stored_schedules.job_at(name, tick)
  local before, header, payload =
    string.match(stored_schedules.job(name), '^([^\t]*\t[^\t]*\t)0([^\n]*)\n(.*)$')
  local start = partition.integer(tick)
  if before then
    return before .. start .. string.gsub(header, '"start":"0"', '"start":"' .. start .. '"', 1),
      payload
  end
end

function stored_schedules.remove(name)
  local removed = redis.call('HDEL', keys.schedules, '\2' .. name, '\3' .. name)
  size_checks.count('schedules', -removed)
  redis.call('ZREM', keys.schedule_names, name)
  if redis.call('ZREM', keys.schedule_ticks, name) == 1 then
    redis.call('HINCRBY', keys.meta, 'stored_schedules', -1)
  end
end

-- Records a loss if Redis has evicted either sorted set.
local function audit()
  local expected = tonumber(redis.call('HGET', keys.meta, 'stored_schedules') or 0)
  local found =
    math.min(redis.call('ZCARD', keys.schedule_ticks), redis.call('ZCARD', keys.schedule_names))
  if found < expected then
    epochs.record_loss()
    redis.call('HSET', keys.meta, 'stored_schedules', found)
  end
end

-- After the clock has stepped back, restarts some of the schedules that count from the future.
local function correct_some()
  local clock_was = clock_steps.latest()
  local progress = redis.call('HMGET', keys.meta, 'schedules_clock_was', 'schedules_corrected')
  local after = tonumber(progress[1]) == clock_was and progress[2] or '-'
  if not clock_was or after == '+' then
    return false
  end
  local names =
    redis.call('ZRANGEBYLEX', keys.schedule_names, after, '+', 'LIMIT', 0, CORRECTED_PER_CALL)
  for _, name in ipairs(names) do
    local schedule = stored_schedules.read(name)
    if schedule and schedule.counts_from > partition.now then
      stored_schedules.restart(schedule)
    end
  end
  redis.call('HSET', keys.meta, 'schedules_clock_was', partition.integer(clock_was),
    'schedules_corrected', names[1] and '(' .. names[#names] or '+')
  return true
end

-- Does a sweep's work on the stored schedules. Returns whether more is left.
function stored_schedules.sweep()
  audit()
  return redis.call('EXISTS', keys.schedule_names) == 1 and correct_some()
end

return stored_schedules
