-- Decides who gets a limiter next. Jobs with the same limiters share a wait list. If a limiter
-- blocks the first job, the wait list becomes a *waiter* of that limiter, and no claim looks at the
-- wait list until the waiters before it have gone. A waiter keeps its ticket until its first job
-- starts, and no later waiter may pass it. So a costly job is not starved.
--   limit_waiters  a sorted set of "<limiter>\1<ticket><wait list>", all with score 0
--   blocked_lists  a hash that maps a wait list to "<its first job> <ticket> <moves>", and then
--                  "\t<limiter>" for each limiter that it waits for, the one that blocks it first.
--                  <moves> counts how often another limiter has come to block it.
-- Both keys are a queue's. Other queues know only of its first waiter, from the limiter's state.
local indexes = require('queue/indexes')
local limiters = require('flow_control/limiters')
local outbox = require('outbox/outbox')
local partition = require('base/partition')
local wakeup = require('queue/wakeup')

local limit_waiters = {}

-- Another queue's waiter is passed over once it is this late. Nobody may be serving that queue.
local GRACE = 1000
local CALLED_PER_STEP = 200
local LAST_NUMBER = 2 ^ 52

-- The wait lists that this call has made due, in order.
local called = {}

-- Issues a ticket that comes after all others of its priority, in any queue.
function limit_waiters.new_ticket(priority)
  return indexes.ticket(priority, redis.call('HINCRBY', keys.limits, '#', 1))
end

-- Stands in for the ticket of a job that has none yet: only lower priorities come after it.
function limit_waiters.last_ticket(priority)
  return indexes.ticket(priority, LAST_NUMBER)
end

-- Returns a wait list as a waiter, or nil if it is none.
function limit_waiters.read(wait_list)
  local text = redis.call('HGET', keys.blocked_lists, wait_list)
  if not text then
    return nil
  end
  local id, ticket, moves = string.match(text, '^(%S+) (%x+) (%d+)')
  local waiter = { wait_list = wait_list, id = id, ticket = ticket, moves = tonumber(moves) }
  for limiter in string.gmatch(text, '\t([^\t]+)') do
    waiter[#waiter + 1] = limiter
  end
  return waiter
end

local function member_of(name, waiter)
  return name .. '\1' .. waiter.ticket .. waiter.wait_list
end

-- Returns the limiter, the ticket and the wait list of the first member in a range, or nil.
local function first_between(after, before)
  local member = redis.call('ZRANGEBYLEX', keys.limit_waiters, after, before, 'LIMIT', 0, 1)[1]
  if member then
    local name, rest = string.match(member, '^([^\1]*)\1(.*)$')
    return name, string.sub(rest, 1, indexes.TICKET_LENGTH),
      string.sub(rest, indexes.TICKET_LENGTH + 1)
  end
end

-- Has the next claim look at a wait list.
local function call(wait_list)
  redis.call('ZADD', keys.throttled, 'LT', partition.integer(partition.now), wait_list)
  wakeup.wake(keys.wake)
  called[#called + 1] = wait_list
end

-- Returns the wait lists that have been made due since the last call of this function.
function limit_waiters.take_called()
  local wait_lists = called
  called = {}
  return wait_lists
end

-- Returns how many waiters come before a ticket in this queue, how many other queues have such a
-- waiter, and until when those other queues are waited for.
function limit_waiters.count_before(limiter, ticket)
  local own = redis.call('ZLEXCOUNT', keys.limit_waiters, '[' .. limiter.name .. '\1',
    '(' .. limiter.name .. '\1' .. ticket)
  local others, waited_until = 0, 0
  for _, part in pairs(limiter.others) do
    if part.ticket ~= '' and part.ticket < ticket and partition.now < part.due + GRACE then
      others, waited_until = others + 1, math.max(waited_until, part.due + GRACE)
    end
  end
  return own, others, waited_until
end

-- Makes the output that has a queue call the first waiter of each limiter whose members start with
-- `prefix`. The output's body is the member to go on after.
function limit_waiters.recheck_output(queue, prefix, after)
  return outbox.output('recheck', '.' .. args.partition .. '.' .. queue, '', '', prefix, after)
end

-- Carries out a `recheck` output.
function limit_waiters.recheck(output)
  local after = output.body == '' and output.name or output.body
  for _ = 1, CALLED_PER_STEP do
    local name, _, wait_list = first_between('[' .. after, '(' .. output.name .. '\127')
    if not name then
      return
    end
    call(wait_list)
    after = name .. '\2'
  end
  outbox.send(limit_waiters.recheck_output(args.queue, output.name, after))
end

-- Has the first waiter of each queue try again, since the limiter may now let it start. Also stores
-- the limiter's state.
function limit_waiters.call_first(limiter)
  -- The limiter's state cannot tell whether this queue has waiters: a sweep removes that of an
  -- unused rate, though jobs may be waiting for a worker.
  local _, ticket, wait_list = first_between('[' .. limiter.name .. '\1',
    '(' .. limiter.name .. '\2')
  limiter.own.ticket, limiter.own.due = ticket or '', ticket and partition.now or 0
  if ticket then
    call(wait_list)
  end
  for queue, part in pairs(limiter.others) do
    if part.ticket ~= '' and part.due > partition.now then
      part.due = partition.now
      outbox.send(limit_waiters.recheck_output(queue, limiter.name .. '\1', ''))
    end
  end
  limiters.save(limiter)
end

-- Calls the waiter that comes after one which cannot use its turn yet.
function limit_waiters.call_next(name, waiter)
  local _, _, wait_list = first_between('(' .. member_of(name, waiter), '(' .. name .. '\2')
  if wait_list then
    call(wait_list)
  end
end

local function stop_waiting_for(name, waiter)
  redis.call('ZREM', keys.limit_waiters, member_of(name, waiter))
  limit_waiters.call_first(limiters.get(name))
end

-- Has a waiter wait for the limiters in the list `names` and for no others. It is to try again at
-- the instant `due`.
function limit_waiters.wait(waiter, names, due)
  local is_wanted = {}
  for _, name in ipairs(names) do
    is_wanted[name] = true
    redis.call('ZADD', keys.limit_waiters, 0, member_of(name, waiter))
    local limiter = limiters.get(name)
    if limit_waiters.count_before(limiter, waiter.ticket) == 0 then
      limiter.own.ticket, limiter.own.due = waiter.ticket, due
      limiters.save(limiter)
    end
  end
  for _, name in ipairs(waiter) do
    if not is_wanted[name] then
      stop_waiting_for(name, waiter)
    end
  end
  local head = string.format('%s %s %d\t', waiter.id, waiter.ticket, waiter.moves)
  redis.call('HSET', keys.blocked_lists, waiter.wait_list, head .. table.concat(names, '\t'))
end

-- Ends a wait list's wait, if it has one.
function limit_waiters.leave(wait_list)
  local waiter = limit_waiters.read(wait_list)
  if waiter then
    redis.call('HDEL', keys.blocked_lists, wait_list)
    for _, name in ipairs(waiter) do
      stop_waiting_for(name, waiter)
    end
  end
end

-- Ends the waits of some wait lists that have lost their jobs, which no claim may come to notice.
-- Returns whether there were any.
function limit_waiters.sweep(count)
  local has_found = false
  for _, wait_list in ipairs(redis.call('HRANDFIELD', keys.blocked_lists, count) or {}) do
    if not indexes.wait_list_front(wait_list, 1)[1] then
      limit_waiters.leave(wait_list)
      redis.call('ZREM', keys.throttled, wait_list)
      has_found = true
    end
  end
  return has_found
end

return limit_waiters
