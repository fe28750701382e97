-- The indexes in which unfinished entries wait. An entry is in exactly one, which its `place`
-- names:
--   'ready'      a list, first in first out
--   'delayed'    a sorted set, by the instant that the entry falls due
--   'suspended'  the same, for jobs that wait in the middle of an attempt
--   'leases'     a sorted set, by the instant that the lease expires. A shared lease is one member.
--   'idle'       no index: a process with nothing to do
--   a wait list  a named range of a sorted set, by priority and then by sequence number
-- The sorted set `lines` has the wait lists that workers claim from:
--   'high', 'low'     jobs with a priority
--   'task:<name>'     entries that are parked for a worker that has the task
--                     and can read them: see lease/unreadable.lua
--   'suspect:<name>'  entries that must run alone
-- The sorted set `gated` has those of flow control:
--   'key:<key>'       jobs that wait for a key slot
--   'rate:<key>'      jobs that wait for their rate limit. With the option `limits`, the names of
--                     the job's limiters follow the key.
--   'batch:<task>'    jobs that wait for the rest of their batch
--   'inputs'          jobs that wait for their dependencies, with no sequence numbers
--   'outbox:<hold>'   entries that wait for their earlier outputs to be delivered
local lifecycle = require('lifecycle')
local partition = require('base/partition')
local records = require('queue/records')
local tickets = require('queue/tickets')
local wakeup = require('queue/wakeup')

local indexes = {}

indexes.TICKET_LENGTH = tickets.LENGTH

local CRASHES_BEFORE_ISOLATION = 2
local READY_SEARCH = 200
local MAX_WAIT_LISTS = 1000

-- Returns a ticket: text that sorts by priority, and then by a sequence number.
function indexes.ticket(priority, number)
  return string.format('%03d%014x', 100 - priority, number)
end

-- Issues a ticket that comes after all others of its priority.
function indexes.new_ticket(priority)
  return indexes.ticket(priority, redis.call('HINCRBY', keys.counters, 'tickets', 1))
end

-- The wait list of a `kind`, which is 'task', 'key', 'rate' or 'batch', for one task or key.
function indexes.wait_list_for(kind, name)
  return kind .. ':' .. name
end

-- Returns the task or the key that `place` is for, if `place` is a wait list of this kind.
function indexes.waits_for(kind, place)
  return string.match(place, '^' .. kind .. ':(.*)$')
end

-- The wait list of entries that workers with the task could not read. The task of a process may end
-- with its owner, and so must the name.
function indexes.unreadable_list(task, wait)
  local name, owner = string.match(task, '^([^\30]*)(.*)$')
  return 'task:' .. name .. '\31' .. wait .. owner
end

function indexes.is_unreadable(place)
  return string.find(place, '^task:.*\31') ~= nil
end

-- The wait list of a job with a `rate` or `limits`. A job that `resumes` a suspended attempt is
-- under no rate, so it must not be behind jobs that are.
function indexes.throttled_list(spec, resumes)
  return 'rate:' .. spec.rate_key .. (spec.limiters or '') .. (resumes and '\29' or '')
end

function indexes.is_for_limits(wait_list)
  return string.find(wait_list, '\29', 1, true) ~= nil
end

-- Whether the jobs in an index have passed their limits, and have their permits.
function indexes.keeps_permits(place)
  return place == 'leases' or string.find(place, '^batch:') or string.find(place, '^suspect:')
end

-- Returns the place and the ticket for an entry that nobody holds. An entry that is given its old
-- ticket keeps its turn. A job that `resumes` a suspended attempt does not wait for its rate.
function indexes.choose(state, spec, crashes, ticket, resumes)
  local wait_list
  if not lifecycle.is_claimable(state, partition.now) then
    return resumes and 'suspended' or 'delayed', ''
  elseif spec.has_limits then -- Even a suspect has to pass its limits first.
    wait_list = indexes.throttled_list(spec, resumes)
  elseif crashes >= CRASHES_BEFORE_ISOLATION then
    wait_list = 'suspect:' .. spec.task
  elseif spec.owner then
    wait_list = 'task:' .. spec.task
  elseif spec.interval and not resumes then
    wait_list = indexes.throttled_list(spec)
  elseif spec.priority == 0 then
    return 'ready', ''
  else
    wait_list = spec.priority > 0 and 'high' or 'low'
  end
  return wait_list, ticket ~= '' and ticket or indexes.new_ticket(spec.priority)
end

function indexes.is_suspect(entry)
  return entry.crashes >= CRASHES_BEFORE_ISOLATION
end

function indexes.is_paused()
  return redis.call('HEXISTS', keys.counters, 'paused') == 1
end

-- Returns the sorted set that has a wait list. Flow control can make very many wait lists, so those
-- are kept apart, and a runner is not told their names.
function indexes.wait_list_key(wait_list)
  local kind = string.match(wait_list, '^%l*')
  local is_gated = kind == 'key' or kind == 'rate' or kind == 'inputs' or kind == 'outbox'
    or kind == 'batch'
  return is_gated and keys.gated or keys.lines
end

function indexes.wait_list_member(entry, id)
  return entry.place .. '\1' .. (entry.tickets and entry.tickets[id] or entry.ticket) .. id
end

-- Whether every entry with this state is taken to be in its index. A long ready list is not
-- searched: an entry that is missing from it is noticed once the list is short.
function indexes.presumes(entry)
  return entry.place == 'ready' and redis.call('LLEN', keys.ready) > READY_SEARCH
end

-- Returns the key of an entry's index, if that index is sorted by when entries fall due.
local function by_due_time(entry)
  return entry.place == 'delayed' and keys.delayed or entry.place == 'suspended' and keys.suspended
end

-- Whether an entry is in the index that its state names.
function indexes.has(id, entry)
  if entry.place == 'leases' then
    return entry.shared or redis.call('ZSCORE', keys.leases, id)
  elseif by_due_time(entry) then
    return redis.call('ZSCORE', by_due_time(entry), id)
  elseif entry.place == 'ready' then
    return indexes.presumes(entry) or redis.call('LPOS', keys.ready, id)
  end
  return redis.call('ZSCORE', indexes.wait_list_key(entry.place),
    indexes.wait_list_member(entry, id))
end

local function id_in(member, wait_list)
  return string.sub(member, #wait_list + indexes.TICKET_LENGTH + 2)
end

-- Returns the first `count` members of a wait list, which is in the sorted set `key`.
function indexes.first_members(key, wait_list, count)
  return redis.call('ZRANGEBYLEX', key, '[' .. wait_list .. '\1', '(' .. wait_list .. '\2',
    'LIMIT', '0', count)
end

-- Returns the first `count` ids of a wait list, and each id's member of the sorted set.
function indexes.wait_list_front(wait_list, count)
  local ids, members = {}, {}
  local front = indexes.first_members(indexes.wait_list_key(wait_list), wait_list, count)
  for i = 1, #front do
    ids[i] = id_in(front[i], wait_list)
    members[ids[i]] = front[i]
  end
  return ids, members
end

local function wait_list_of(member)
  return string.match(member, '^[^\1]*')
end

-- Returns the names of up to `limit` wait lists in a range of `key`, by jumping from each to the
-- next.
local function names_between(key, after, before, limit)
  local names = {}
  while #names < limit do
    local member = redis.call('ZRANGEBYLEX', key, after, before, 'LIMIT', '0', '1')[1]
    if not member then
      break
    end
    names[#names + 1] = wait_list_of(member)
    after = '[' .. names[#names] .. '\2'
  end
  return names
end

-- Returns the names of the wait lists in `lines` that are not empty.
function indexes.wait_lists()
  return names_between(keys.lines, '-', '+', MAX_WAIT_LISTS)
end

-- Returns the names of the first `limit` wait lists of one kind in `gated`.
function indexes.gated_lists(kind, limit)
  return names_between(keys.gated, '[' .. kind .. ':', '(' .. kind .. ';', limit)
end

-- Returns a sample of the wait lists of one kind in `gated`: the first `count`, and those of
-- `count` random entries. The longer a wait list grows, the likelier it is to be in the sample.
function indexes.sample_gated(kind, count)
  local names, is_chosen = indexes.gated_lists(kind, count), {}
  for _, name in ipairs(names) do
    is_chosen[name] = true
  end
  for _, member in ipairs(names[count] and redis.call('ZRANDMEMBER', keys.gated, count) or {}) do
    local name = wait_list_of(member)
    names[#names + 1] = not is_chosen[name] and indexes.waits_for(kind, name) and name or nil
    is_chosen[name] = true
  end
  return names
end

-- Returns the ids of the parked entries among `count` random entries of `lines`.
function indexes.sample_parked(count)
  local ids = {}
  for _, member in ipairs(redis.call('ZRANDMEMBER', keys.lines, count) or {}) do
    local wait_list = wait_list_of(member)
    ids[#ids + 1] = indexes.waits_for('task', wait_list) and id_in(member, wait_list) or nil
  end
  return ids
end

function indexes.wait_list_length(wait_list)
  return redis.call('ZLEXCOUNT', indexes.wait_list_key(wait_list), '[' .. wait_list .. '\1',
    '(' .. wait_list .. '\2')
end

-- Adds members with one score. The last member is added first, because Redis searches a small set
-- from its front for each member's position.
function indexes.add_scored(key, score, members)
  local arguments, text = {}, partition.integer(score)
  for i = 1, #members do
    arguments[2 * i - 1], arguments[2 * i] = text, members[#members + 1 - i]
  end
  redis.call('ZADD', key, unpack(arguments))
end

local function wait_list_members(entry, ids)
  local members = {}
  for i = 1, #ids do
    members[i] = indexes.wait_list_member(entry, ids[i])
  end
  return members
end

local function is_first(ids, wait_list)
  local first = indexes.wait_list_front(wait_list, 1)[1]
  for i = 1, #ids do
    if ids[i] == first then
      return true
    end
  end
end

-- Makes a wait list of jobs with `limits` due, since its first job may have changed. The list was
-- waiting for that job's turn and cost.
local function look_again(wait_list)
  local now = partition.integer(partition.now)
  if redis.call('ZADD', keys.throttled, 'XX', 'LT', 'CH', now, wait_list) == 1 then
    wakeup.wake(keys.wake)
  end
end

-- Adds ids to the index that `entry` names. `entry.first` puts them at the front of the ready list.
function indexes.add(ids, entry)
  if entry.place == 'leases' then
    indexes.add_scored(keys.leases, entry.state.expiry, ids)
  elseif by_due_time(entry) then
    indexes.add_scored(by_due_time(entry), entry.state.reclaimable_at, ids)
  elseif entry.place ~= 'ready' then
    indexes.add_scored(indexes.wait_list_key(entry.place), 0, wait_list_members(entry, ids))
    if string.find(entry.place, '^rate:') then
      redis.call('ZADD', keys.throttled, 'NX', partition.integer(partition.now), entry.place)
      if indexes.is_for_limits(entry.place) and is_first(ids, entry.place) then
        look_again(entry.place)
      end
    end
  elseif entry.first then
    local reversed = {}
    for i = 1, #ids do
      reversed[i] = ids[#ids + 1 - i]
    end
    redis.call('LPUSH', keys.ready, unpack(reversed))
  else
    redis.call('RPUSH', keys.ready, unpack(ids))
  end
end

-- Indexes entries that were in no index, and adds their routes, since their queue may be inactive.
-- Their records must be stored already.
function indexes.enter(ids, entry)
  for i = 1, #ids do
    wakeup.add_route(args.queue, records.task(redis.call('HGET', keys.pacts, ids[i]) or ''))
  end
  indexes.add(ids, entry)
end

-- Removes ids from the index that `entry` names. The ready list is left to the caller: a claim
-- trims the list, and anything else leaves a tombstone.
function indexes.leave(ids, entry)
  if entry.place == 'leases' then
    redis.call('ZREM', keys.leases, unpack(ids))
  elseif by_due_time(entry) then
    redis.call('ZREM', by_due_time(entry), unpack(ids))
  elseif entry.place ~= 'ready' then
    redis.call('ZREM', indexes.wait_list_key(entry.place), unpack(wait_list_members(entry, ids)))
    if indexes.is_for_limits(entry.place) then
      look_again(entry.place)
    end
  end
end

return indexes
