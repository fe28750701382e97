-- Rate limits. The jobs of a rate key are in a wait list, and each start sets the instant of the
-- next. Starts are therefore evenly spaced, however many workers there are. These instants are in
-- microseconds. The sorted set `throttled` has the wait lists, by when a claim should look at them.
local clock_steps = require('base/clock_steps')
local expire = require('base/expire')
local indexes = require('queue/indexes')
local partition = require('base/partition')

local rate_limit = {}

-- A claim that comes this late loses nothing of the rate.
rate_limit.SLACK = 50 * 1000
local KEPT = 10 * 1000 * 1000
local WAIT_LISTS_PER_CALL = 100
local CHECK_AGAIN = 1000

local now = partition.now * 1000

local passed_until, is_checked = {}, {}

local function next_start(spec)
  return passed_until[spec.rate_key]
    or tonumber(redis.call('ZSCORE', keys.rates, spec.rate_key) or 0)
end

function rate_limit.allows(spec)
  local start, latest = next_start(spec), now + spec.interval
  is_checked[spec.rate_key] = true
  if start > latest and clock_steps.latest() then
    -- The last start was by a clock that has since stepped back, so it is taken to be now.
    redis.call('ZADD', keys.rates, partition.integer(latest), spec.rate_key)
  end
  return start <= now
end

-- Returns the milliseconds until rate_limit.allows a job.
function rate_limit.wait(spec)
  return rate_limit.allows(spec) and 0 or math.ceil((next_start(spec) - now) / 1000)
end

-- The instant from which the next start counts. However long the rate has been unused, no more than
-- the slack is saved up.
local function counts_from(spec)
  local last = next_start(spec)
  return last == 0 and now or math.max(last, now - rate_limit.SLACK)
end

-- Returns how many jobs may start now, after one that is about to.
function rate_limit.more_allowed(spec)
  return math.max(math.floor((now - counts_from(spec)) / spec.interval), 0)
end

-- Counts the starts of `count` jobs.
function rate_limit.spend(spec, count)
  redis.call('ZADD', keys.rates, partition.integer(counts_from(spec) + count * spec.interval),
    spec.rate_key)
end

-- Takes back the start of a job that was claimed at the instant `claimed_at` and did not run,
-- unless another job has started since.
function rate_limit.refund(spec, claimed_at)
  local from = next_start(spec) - spec.interval
  if from <= claimed_at * 1000 then
    redis.call('ZADD', keys.rates, 'XX', partition.integer(from), spec.rate_key)
    redis.call('ZADD', keys.throttled, 'XX', partition.integer(partition.now),
      indexes.wait_list_for('rate', spec.rate_key))
  end
end

-- Has this call skip a wait list until its next start, after parking one of its jobs. None of the
-- rate is spent. Otherwise the call would park the whole list, and a worker that has the task would
-- have to put it all back.
function rate_limit.skip(spec)
  passed_until[spec.rate_key] = now + spec.interval
end

-- Returns the wait lists that may have a job to start now, the longest unserved first.
function rate_limit.due_wait_lists()
  return redis.call('ZRANGEBYSCORE', keys.throttled, '-inf', partition.integer(partition.now),
    'LIMIT', 0, WAIT_LISTS_PER_CALL)
end

-- Sets when a wait list is next looked at, after a claim has been through it.
function rate_limit.reschedule(wait_list, is_empty)
  if is_empty then
    redis.call('ZREM', keys.throttled, wait_list)
    return
  end
  local rate_key = indexes.waits_for('rate', wait_list)
  local due = math.ceil(next_start({ rate_key = rate_key }) / 1000)
  if not is_checked[rate_key] and clock_steps.latest() then
    due = math.min(due, partition.now + CHECK_AGAIN) -- rate_limit.allows has yet to correct it.
  end
  redis.call('ZADD', keys.throttled, partition.integer(math.max(due, partition.now)), wait_list)
end

-- Forgets up to `limit` rate keys, and fields of the hash `limits`, that have been unused for a
-- while. Returns how many.
function rate_limit.sweep(limit)
  return expire(keys.rates, now - KEPT, limit, keys.limits)
end

return rate_limit
