-- Claim: leases entries from the front of a queue, as many as the caller has capacity for. The
-- indexes only propose candidates, and the lifecycle decides whether each can be claimed.
local activation = require('processes/activation')
local backpressure = require('outbox/backpressure')
local batching = require('lease/batching')
local by_name = require('jobs/by_name')
local capacity = require('lease/capacity')
local claimed = require('lease/claimed')
local due = require('lease/due')
local entries = require('queue/entries')
local gathering = require('lease/gathering')
local held_back = require('lease/held_back')
local indexes = require('queue/indexes')
local lifecycle = require('lifecycle')
local limit_waiters = require('flow_control/limit_waiters')
local neighbours = require('lease/neighbours')
local outage_grace = require('lease/outage_grace')
local owners = require('lease/owners')
local partition = require('base/partition')
local rate_limit = require('flow_control/rate_limit')
local reap = require('lease/reap')
local records = require('queue/records')
local request = require('requests/request')
local starts = require('lease/starts')
local stopping = require('flow_control/stopping')
local terminate = require('jobs/terminate')
local throttle = require('flow_control/throttle')
local tickets = require('queue/tickets')
local transition = require('queue/transition')
local unique = require('flow_control/unique')
local unreadable = require('lease/unreadable')

-- These fields tell the caller why a claim stopped: a task that the caller has yet to look up, or a
-- job that it cannot take yet. `missing` counts the entries that Redis has lost.
-- `key_batches` is what batching.run has returned.
local claim = { unknown_task = false, blocked = false, missing = 0, key_batches = false }

local now = partition.now
local DUE_PER_CALL = 250
-- Jobs that share a state are claimed as one version. A job with a state of its own costs about ten
-- times as much.
local VERSIONS_PER_CLAIM = 125
local SKIPPED_PER_CALL = 250
local RATE_LIMITED_AT_FIRST = 10
local GROWTH_OF_A_STEP = 8
local THROTTLED_LISTS_PER_CALL = 200
-- A runner's ledger has room for so many jobs of one claim.
local JOBS_PER_CLAIM = 500

local function hold(entry, lease_millis, changes)
  changes.generation, changes.place, changes.ended_at = entry.generation + 1, 'leases', now
  changes.state = lifecycle.on_claim(entries.lease_token(changes.generation, request.identity), now,
    lease_millis)
  return entries.change(entry, changes)
end

-- Gives a holder a new lease token for an entry that it holds, and counts no attempt. This is how a
-- holder whom nobody has replaced recovers from a lapse.
function claim.again(entry, lease_token, lease_millis)
  local released = lifecycle.on_release(entry.state, lease_token, now)
  return released and hold(entry, lease_millis, {})
end

-- Moves an entry to a wait list. An entry that has a sequence number keeps it, and so its turn.
local function move_to(wait_list, id, entry, spec)
  local ticket = entry.ticket ~= '' and entry.ticket or indexes.new_ticket(spec.priority)
  transition.add(id, entry, entries.change(entry, { place = wait_list, ticket = ticket }))
end

local capacity_left, has_blobs, last_version
local leased = 0
local last_entry, last_once, last_held
-- The candidates that are being considered, and the position of the last one that was looked at.
local page, position
-- The plain headers that were claimed with the state `last_entry`: see lease/neighbours.lua.
local known_by_header
-- Whether the caller runs these suspects beside other jobs. A crash then shows nothing about any
-- one of them, so each is held with one crash fewer, and a crash only makes it a suspect again.
local are_together
-- Whether any producer may be held back, which is seldom so.
local has_holds
-- Whether some job has been claimed that could begin a key batch.
local may_batch
-- Whether the claim has met a job that is to join a batch: see lease/gathering.lua.
local has_gathered

-- Makes `last_held` the version of an entry that this claim holds.
local function prepare_hold(entry, once)
  if entry ~= last_entry or once ~= last_once then
    last_entry, last_once = entry, once
    known_by_header = {}
    last_held = hold(entry, tonumber(args.lease), {
      attempts = entry.began_at == 0 and entry.attempts + 1, once = once, claimed_at = now,
      worker = args.worker, crashes = are_together and entry.crashes - 1,
    })
    last_held.tickets = entry.tickets
  end
end

-- Returns the version that the candidate at `position` shares with those that differ from it only
-- in their tickets.
local function apart_from_ticket()
  local text = page.alike[position]
  page.versions[text] = page.versions[text] or entries.with_tickets(text, page.tickets)
  return page.versions[text]
end

-- Leases entries that share the state `entry`, after prepare_hold, and adds them to the reply.
-- For `earliest` and `latest`, see transition.add_claim.
local function lease(ids, entry, whole_records, earliest, latest)
  local count = #ids
  claimed.add(ids, last_held, whole_records)
  transition.add_claim(ids, entry, last_held, earliest, latest)
  local is_full = claimed.is_full() or entries.versions >= last_version
  capacity_left, leased = is_full and 0 or capacity_left - count, leased + count
end

-- Leases one candidate. `inputs` is set for a process. With `known`, the entry's known task, the
-- neighbours that are like the entry are leased too. For a job with flow control, `most_alike`
-- limits their number.
local function take(id, entry, record, once, inputs, known, most_alike)
  if page.tickets and known and not most_alike then
    entry = apart_from_ticket()
  end
  prepare_hold(entry, once)
  if inputs then
    record = claimed.count_activation(id, record, inputs)
  elseif has_blobs and records.lacks_payload(record) then
    record = claimed.count_payload(id, record)
  end
  -- An at-most-once job is marked by itself, and so needs a state of its own.
  local first, may_share, earliest, latest = position, entry == entries.NEW and once == 0, -1, -1
  local limit = math.min(#page.ids, first + capacity_left - 1)
  if most_alike then
    position, earliest, latest =
      neighbours.take_controlled(page, first, math.min(limit, first + most_alike), known)
  elseif page.ids[2] and (known or may_share) then
    position, earliest, latest = neighbours.take(page, first, limit, known, known_by_header)
  end
  page.records[first] = record
  lease({ unpack(page.ids, first, position) }, entry, { unpack(page.records, first, position) },
    may_share and earliest, latest)
  if inputs and activation.are_enough() then
    capacity_left = 0
  end
end

local function is_throttled(entry, spec)
  return spec.is_throttled and throttle.applies(entry, spec)
end

-- Like take, for a job with flow control. `free` is how many handler slots were free for it.
local function take_controlled(id, entry, record, once, known, is_plain, free)
  local first, spec, most_alike = position, records.spec(record), capacity_left
  -- A job that was parked as unreadable may lack its key slot.
  if not is_plain or indexes.is_unreadable(entry.place) or spec.has_limits then
    most_alike = 0
  elseif spec.interval then
    -- Jobs that share a state share a rate key only if the state names the rate's wait list.
    most_alike = indexes.waits_for('rate', entry.place) and rate_limit.more_allowed(spec) or 0
  end
  take(id, entry, record, once, nil, known, most_alike)
  if is_throttled(entry, spec) then
    throttle.spend(id, entry, spec, position - first + 1)
  elseif known.lane.ahead > 0 and batching.allows(entry, spec, known) then
    may_batch = true
    batching.note(page, first, position, known, free)
  end
end

-- Leases jobs from a key's wait list that share a state, as far as the limits of a call allow.
-- Returns how many.
local function take_following(ids, entry, stored)
  if capacity_left == 0 then
    return 0
  end
  prepare_hold(entry, 0)
  local count = math.min(#ids, capacity_left)
  for i = 1, has_blobs and count or 0 do
    if records.lacks_payload(stored[i]) then
      stored[i] = claimed.count_payload(ids[i], stored[i])
    end
    if claimed.is_full() then
      count = i
      break
    end
  end
  lease({ unpack(ids, 1, count) }, entry, { unpack(stored, 1, count) })
  return count
end

-- Takes a process out of the queue if it is not to be run. Returns whether it did.
local function skip_process(id, entry)
  local after, is_damaged = activation.skip(id, entry, args.worker)
  if after then
    transition.add(id, entry, after)
    claim.missing = claim.missing + (is_damaged and 1 or 0)
  end
  return after
end

-- Adds a job to the batch of its task. Returns false if that batch is full.
local function gather(id, entry, record, spec, known)
  has_gathered = true
  if not gathering.has_room(spec, known) then
    return false
  elseif is_throttled(entry, spec) then
    throttle.spend(id, entry, spec, 1)
  end
  gathering.add(id, entry, record, spec, known)
  return true
end

-- Claims, parks or ends one candidate. Returns false to leave the candidate at the front.
local function consider(id, entry, record)
  local spec = records.spec(record)
  local known = capacity.known_task(spec)
  local deadline = spec.expires ~= '' and unique.deadline(id, spec, record, entry)
  if not lifecycle.is_claimable(entry.state, now) then
    due.requeue(id, entry, spec) -- The clock has gone back since it fell due.
  elseif spec.is_corrupt then
    terminate.fail_corrupt(id, entry, spec)
  elseif deadline and deadline < now then
    terminate.expire(id, entry, spec)
  elseif not known then
    claim.unknown_task = spec.task
    return false
  elseif spec.is_by_name and by_name.holds_up_claim(id, entry, record) then
    claim.blocked = true
    return false
  elseif spec.flow_control and unreadable.must_wait_for_key(id, entry, spec) then
    move_to(indexes.wait_list_for('key', spec.key), id, entry, spec)
  elseif has_holds and held_back.set_aside(id, entry, spec) then
    return true
  elseif is_throttled(entry, spec) and not throttle.allows(id, entry, spec) then
    if indexes.waits_for('rate', entry.place) then
      return false
    end
    move_to(indexes.throttled_list(spec, entry.began_at > 0), id, entry, spec)
  elseif not known.lane then
    move_to(indexes.wait_list_for('task', spec.task), id, entry, spec)
    if spec.interval and not spec.has_limits then
      rate_limit.skip(spec)
    end
  elseif spec.has_limits and indexes.is_suspect(entry) and is_throttled(entry, spec) then
    throttle.spend(id, entry, spec, 1)
    move_to(indexes.wait_list_for('suspect', spec.task), id, entry, spec)
  elseif known.batch and gathering.wants(entry, known) then
    return gather(id, entry, record, spec, known)
  elseif not (spec.process and skip_process(id, entry)) then
    -- A job claimed ahead starts a little later, which must not be past its deadline.
    local urgent = deadline and deadline - now < starts.WITHIN
    local is_once = (spec.once == '' and known.once or spec.once) == '1'
    local free = known.lane.free
    local fits, is_ahead =
      capacity.take(known, urgent or entry.crashes > 0 or (is_once and not known.lane.marks))
    if not fits then
      claim.blocked = true
      return false
    end
    local once = is_once and (is_ahead and starts.UNSTARTED or starts.STARTED) or 0
    local is_plain = not (is_once or entry.crashes > 0 or has_holds or spec.expires ~= ''
      or spec.is_by_name or spec.process)
    if not spec.flow_control then
      take(id, entry, record, once, spec.process and known.inputs, is_plain and known)
    else
      take_controlled(id, entry, record, once, known, is_plain, free)
      if deadline then
        unique.note_state(id, last_held.state)
      end
    end
  end
  return true
end

-- Uses up a tombstone of this id, and returns whether there was one. An id that has left the ready
-- list stays in it with a tombstone, whose stored name is `voided`.
local function skip_tombstone(id)
  if redis.call('HEXISTS', keys.voided, id) == 0 then
    return false
  elseif redis.call('HINCRBY', keys.voided, id, -1) == 0 then
    redis.call('HDEL', keys.voided, id)
  end
  redis.call('HINCRBY', keys.counters, 'voided', -1)
  return true
end

-- Considers the ids at the front of the index `place`, and calls drop(id) for each whose record or
-- state is lost. `tombstones` has a value for each id that may have a tombstone. Returns how many
-- ids it got past.
local function consider_all(ids, place, tombstones, drop)
  local stored, states = redis.call('HMGET', keys.pacts, unpack(ids)), entries.texts(ids)
  page, position = { ids = ids, records = stored, states = states, tombstones = tombstones }, 1
  if drop and ids[2] then
    page.versions, page.alike, page.tickets = {}, tickets.take_out(ids, states)
  end
  while ids[position] do
    local id, entry, record = ids[position], entries.read(states[position]), stored[position]
    if not (tombstones[position] and skip_tombstone(id)) then
      if not record or entry.place ~= place then
        claim.missing = claim.missing + (drop and drop(id) or 1)
      elseif capacity_left == 0 or not consider(id, entry, record) then
        break
      end
    end
    position = position + 1
  end
  return position - 1
end

-- from_ready and from_wait_list consider up to `count` candidates. Each returns how many candidates
-- it saw, and how many of those it got past.
local function from_ready(count)
  local ids = redis.call('LRANGE', keys.ready, '0', partition.integer(count - 1))
  if not ids[1] then
    return 0, 0
  end
  local has_tombstones = redis.call('EXISTS', keys.voided) == 1
  local passed = consider_all(ids, 'ready',
    has_tombstones and redis.call('HMGET', keys.voided, unpack(ids)) or {})
  if passed > 0 then
    redis.call('LTRIM', keys.ready, partition.integer(passed), '-1')
  end
  return #ids, passed
end

local function from_wait_list(wait_list, count)
  local ids, members = indexes.wait_list_front(wait_list, count)
  return #ids, not ids[1] and 0 or consider_all(ids, wait_list, {}, function(id)
    return redis.call('ZREM', indexes.wait_list_key(wait_list), members[id])
  end)
end

-- Claims from one source, and looks at no more than `allowance` candidates. With `step`, it reads
-- so many at first, and more each time after that.
-- Returns whether the source is now empty, so that the next source may be served.
local function drain(source, allowance, step)
  while capacity_left > 0 and allowance > 0 do
    local wanted = capacity_left + (has_gathered and gathering.room() or 0)
    local count = math.min(wanted, allowance, step or wanted)
    local seen, passed
    if source == 'ready' then
      seen, passed = from_ready(count)
    else
      seen, passed = from_wait_list(source, count)
    end
    transition.flush()
    if passed < seen or seen < count then
      return passed == seen
    end
    allowance, step = allowance - seen, step and step * GROWTH_OF_A_STEP
  end
  return false
end

-- Claims the jobs that have gathered in a wait list, for one handler slot. That ends the claim.
local function drain_gathered(wait_list)
  local known = capacity.known_task({ task = indexes.waits_for('batch', wait_list) })
  if not (known and known.batch) then -- The caller lacks the task, or has other code for it.
    drain(wait_list, capacity_left + SKIPPED_PER_CALL)
  elseif known.lane.free == 0 then
    claim.blocked = true
  else
    local size = math.min(known.batch.size, JOBS_PER_CLAIM - leased)
    capacity_left, last_version = size, math.huge
    capacity.open_batch(known, size)
    claimed.begin_handler_call()
    drain(wait_list, size + SKIPPED_PER_CALL)
    capacity_left = 0
  end
  gathering.note_claim(wait_list)
end

-- Claims from the wait lists that `throttled` has as due, and from those whose turn at a limit
-- comes meanwhile. Returns whether the next source may be served.
local function drain_rate_limited()
  limit_waiters.take_called() -- These are among the due ones.
  local wait_lists = rate_limit.due_wait_lists()
  for n = 1, THROTTLED_LISTS_PER_CALL do
    local wait_list = wait_lists[n]
    if not wait_list then
      break
    elseif capacity_left == 0 or claim.blocked or claim.unknown_task then
      return false
    elseif indexes.waits_for('batch', wait_list) then
      drain_gathered(wait_list)
    else
      drain(wait_list, capacity_left + RATE_LIMITED_AT_FIRST, RATE_LIMITED_AT_FIRST)
      throttle.reschedule(wait_list)
    end
    for _, called in ipairs(limit_waiters.take_called()) do
      wait_lists[#wait_lists + 1] = called
    end
  end
  return not (claim.blocked or claim.unknown_task)
end

-- Claims the entries that were held back and are no longer. Returns whether the next source may be
-- served.
local function drain_released()
  for _, wait_list in ipairs(has_holds and backpressure.released_lists() or {}) do
    local is_empty = drain(wait_list, capacity_left + SKIPPED_PER_CALL)
    backpressure.look_later(wait_list, not indexes.wait_list_front(wait_list, 1)[1])
    if not is_empty then
      return false
    end
  end
  return true
end

-- Jobs with a rate and the ready list take turns to go first, so that neither starves the other.
local function drain_ready()
  if redis.call('EXISTS', keys.throttled) == 0 then
    return drain('ready', capacity_left + SKIPPED_PER_CALL)
  elseif redis.call('HINCRBY', keys.counters, 'turns', 1) % 2 == 0 then
    return drain_rate_limited() and drain('ready', capacity_left + SKIPPED_PER_CALL)
  end
  return drain('ready', capacity_left + SKIPPED_PER_CALL) and drain_rate_limited()
end

-- Claims from each source in turn. Returns whether they are all exhausted.
local function drain_all(sources)
  local has_wait_lists = redis.call('EXISTS', keys.lines) == 1
  for given in string.gmatch(sources, '[^\n]+') do
    are_together = string.match(given, '^together:(suspect:.*)')
    local source = are_together or given
    if not partition.principal or owners.is_for_caller(source) then
      if source == 'ready' then
        if not (drain_released() and drain_ready()) then
          return false
        end
      elseif has_wait_lists and not drain(source, capacity_left + SKIPPED_PER_CALL) then
        return false
      end
    end
  end
  return true
end

local function due_in(index, limit)
  return redis.call('ZRANGEBYSCORE', index, '-inf', partition.integer(now), 'LIMIT', '0', limit)
end

-- Claims up to `limit` entries into lease/claimed.lua, from each of the newline-separated `sources`
-- in turn. First it reaps up to `reap_limit` lapsed leases, and promotes the entries that have
-- fallen due. A source is 'ready', a wait list, or 'together:' and a wait list of suspects.
function claim.run(sources, limit, reap_limit)
  if indexes.is_paused() then
    return
  end
  capacity_left, has_blobs = limit, redis.call('EXISTS', keys.blobs) == 1
  local lapsed = due_in(keys.leases, outage_grace.next_check() and 0 or reap_limit)
  claim.missing = lapsed[1] and reap(lapsed, reap_limit) or 0
  if redis.call('EXISTS', keys.stopping) == 1 and not outage_grace.next_check() then
    stopping.reap()
  end
  local delayed = due_in(keys.delayed, DUE_PER_CALL)
  claim.missing = claim.missing + (delayed[1] and due.promote(delayed) or 0)
  local woken = due_in(keys.suspended, DUE_PER_CALL)
  claim.missing = claim.missing + (woken[1] and due.resume(woken) or 0)
  last_version = entries.versions + VERSIONS_PER_CLAIM
  has_holds = redis.call('EXISTS', keys.held_back, keys.held_lists) > 0
  local is_exhausted = drain_all(sources)
  local gathered = has_gathered and gathering.conclude(is_exhausted)
  if gathered and capacity_left > 0 then
    drain_gathered(gathered)
  elseif is_exhausted and may_batch and not has_holds then
    claim.key_batches = batching.run(capacity_left, take_following)
  end
end

return claim
