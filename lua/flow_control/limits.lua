-- The option `limits`: a job starts only when all of its limits allow that, and takes from all of
-- them at once. Until then it takes from none, and waits: see flow_control/limit_waiters.lua.
local indexes = require('queue/indexes')
local limit_settings = require('flow_control/limit_settings')
local limit_terms = require('flow_control/limit_terms')
local limit_waiters = require('flow_control/limit_waiters')
local limiters = require('flow_control/limiters')
local partition = require('base/partition')
local permits = require('flow_control/permits')
local rate_limit = require('flow_control/rate_limit')

local limits = {}

-- A waiter is called when its turn comes. It also looks by itself after these many milliseconds, in
-- case Redis has lost the call: the first waiter of a limiter soon, and the others seldom.
local FIRST_LOOKS_AFTER = 1000
local OTHERS_LOOK_AFTER = 5 * 60 * 1000
-- After so many moves from one limiter to another, a waiter has a permit kept free for it.
local MOVES_BEFORE_RESERVING = 3
-- In milliseconds. A wait that is shorter than this is an error of rounding.
local ROUNDING = 0.0001

local now = partition.now

-- When each wait list that this call has found blocked is to be looked at again.
local blocked_until = {}

-- Returns the milliseconds that one unit of a rate's cost takes.
local function interval_of(limit)
  return limit_settings.value(limit) / 1000
end

-- Returns how much of a rate's cost has yet to be made up for. It is a little below 0 if the rate
-- has been unused, so that a late claim loses nothing of the rate.
local function used_now(limit, limiter)
  local interval = interval_of(limit)
  local least = -rate_limit.SLACK / 1000 / interval
  return limiter.used_at == 0 and 0
    or math.max(limiter.used - (now - limiter.used_at) / interval, least)
end

-- Returns how much of a rate's burst must be free for a job to start. A job that costs more than
-- the burst could otherwise never start. The jobs after it wait for the rest of its cost.
local function needed(limit)
  return math.min(limit.cost, limit.burst)
end

local function wait_for_rate(limit, limiter, spec)
  if limit.kind == limit_terms.RATE_OPTION then
    return rate_limit.wait(spec)
  end
  local excess = used_now(limit, limiter) + needed(limit) - limit.burst
  return math.ceil(excess * interval_of(limit) - ROUNDING)
end

-- Returns nil if a limit lets a job start. Otherwise returns {the limit, the milliseconds that the
-- job must `wait` at least, whether the limit `is_held`, after how long the job is to `look`
-- again}.
local function obstacle(limit, spec, ticket)
  local limiter = permits.limiter(limit.limiter)
  local own, others, waited_until = limit_waiters.count_before(limiter, ticket)
  local wait = limit_settings.held_for(limit)
  local is_held = wait > 0
  local look
  if limit.kind == limit_terms.CONCURRENCY then
    if not is_held
      and limiters.permits_taken(limiter) + own + others < limit_settings.value(limit) then
      return nil
    end
    look = is_held and wait or FIRST_LOOKS_AFTER
  else
    wait = math.max(wait, wait_for_rate(limit, limiter, spec))
    if wait <= 0 and own + others == 0 then
      return nil
    end
    look = math.max(wait, waited_until - now)
  end
  return {
    limit = limit, wait = math.max(wait, 0), is_held = is_held,
    look = own == 0 and look or OTHERS_LOOK_AFTER,
  }
end

-- Returns the obstacle that a waiter should wait for, or nil if there is none. That is the one with
-- the longest known wait, but a waiter does not move while its present limiter still blocks it.
local function choose_obstacle(own_limits, spec, waiter)
  local chosen, chosen_rank = nil, -1
  local ticket = waiter.ticket or limit_waiters.last_ticket(spec.priority)
  for _, limit in ipairs(own_limits) do
    local found = obstacle(limit, spec, ticket)
    local stays = found and limit.limiter == waiter[1]
    local rank = found and (found.is_held and math.huge or stays and 2 ^ 53 or found.wait)
    if found and rank > chosen_rank then
      chosen, chosen_rank = found, rank
    end
  end
  return chosen
end

-- Whether a waiter that is blocked by `blocker` keeps its turn at another limit. If it never did,
-- two busy limits could each be taken by others while it waits for the other one.
local function keeps_turn(waiter, limit, blocker)
  if blocker.is_held then
    return false
  elseif limit.kind == limit_terms.CONCURRENCY then
    return waiter.moves >= MOVES_BEFORE_RESERVING
  end
  -- Keeping a rate stops all its other jobs, so the wait must be known, and short for that rate.
  return blocker.limit.kind ~= limit_terms.CONCURRENCY and blocker.look == blocker.wait
    and blocker.wait <= math.ceil(needed(limit) * interval_of(limit))
end

local function block(waiter, own_limits, blocker, priority)
  local names, waits_for = { blocker.limit.limiter }, {}
  waiter.ticket = waiter.ticket or limit_waiters.new_ticket(priority)
  waiter.moves = waiter.moves + (waiter[1] and waiter[1] ~= names[1] and 1 or 0)
  for _, name in ipairs(waiter) do
    waits_for[name] = true
  end
  for _, limit in ipairs(own_limits) do
    if limit ~= blocker.limit and waits_for[limit.limiter]
      and keeps_turn(waiter, limit, blocker) then
      names[#names + 1] = limit.limiter
      if limit.kind == limit_terms.CONCURRENCY then
        limit_waiters.call_next(limit.limiter, waiter) -- More than one permit may be free.
      end
    end
  end
  blocked_until[waiter.wait_list] = now + blocker.look
  limit_waiters.wait(waiter, names, now + blocker.look)
end

-- Returns a job's wait list as a waiter. It has no ticket unless it has been blocked at this job.
local function waiter_of(id, wait_list)
  local waiter = limit_waiters.read(wait_list)
  if waiter and waiter.id ~= id then
    limit_waiters.leave(wait_list)
  end
  return waiter and waiter.id == id and waiter or { wait_list = wait_list, id = id, moves = 0 }
end

-- Whether all of a job's limits let it start now. If not, and the job is the first of its own wait
-- list, that wait list waits for a limiter.
function limits.allow(id, entry, spec)
  local own_limits = limit_terms.of(spec, entry.began_at > 0)
  if not indexes.waits_for('rate', entry.place) then
    return not choose_obstacle(own_limits, spec, {})
  end
  local waiter = waiter_of(id, entry.place)
  local blocker = choose_obstacle(own_limits, spec, waiter)
  if blocker then
    block(waiter, own_limits, blocker, spec.priority)
  end
  return not blocker
end

-- Takes from each limit of a job that limits.allow has let start.
function limits.take(id, entry, spec)
  local names = {}
  for _, limit in ipairs(limit_terms.of(spec, entry.began_at > 0)) do
    if limit.kind == limit_terms.CONCURRENCY then
      names[#names + 1] = limit.limiter
    elseif limit.kind == limit_terms.RATE then
      local limiter = limiters.get(limit.limiter)
      limiter.used, limiter.used_at = used_now(limit, limiter) + limit.cost, now
      limiters.save(limiter, now + math.ceil(limiter.used * interval_of(limit)))
    else
      rate_limit.spend(spec, 1)
    end
  end
  if names[1] then
    permits.take(id, names)
  end
  limit_waiters.leave(entry.place)
end

-- Sets when a wait list is next looked at, after a claim has been through it.
function limits.reschedule(wait_list, is_empty)
  if is_empty then
    limit_waiters.leave(wait_list)
    redis.call('ZREM', keys.throttled, wait_list)
  else
    local due = blocked_until[wait_list] or now
    redis.call('ZADD', keys.throttled, partition.integer(due), wait_list)
  end
  blocked_until[wait_list] = nil
end

return limits
