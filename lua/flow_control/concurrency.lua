-- Concurrency limits, and the wait for dependencies: what a job must pass before a worker can claim
-- it. Only the first `limit` jobs of a key have a key slot. A job that ends hands its slot to the
-- next job in the key's wait list.
--
-- With a limit of 1, a job may have the slot while it waits for its dependencies. If one of those
-- is run again, it must not wait behind its own dependant. So it goes to the front of the wait
-- list, and takes the slot from a job that only waits. In the hash `slots`, "\t<key>" names the
-- last job to have had the key's slot while waiting. For the other ways in which a dependency can
-- come to be behind its dependant, see flow_control/key_order.lua.
local dependencies = require('workflows/dependencies')
local entries = require('queue/entries')
local holds = require('flow_control/holds')
local indexes = require('queue/indexes')
local key_batches = require('flow_control/key_batches')
local key_order = require('flow_control/key_order')
local lifecycle = require('lifecycle')
local partition = require('base/partition')
local records = require('queue/records')
local requeue = require('queue/requeue')
local transition = require('queue/transition')
local unique = require('flow_control/unique')
local wait_lists = require('queue/wait_lists')
local wakeup = require('queue/wakeup')

local concurrency = {}

-- The priorities in the wait list of a key whose limit is 1.
local USUAL, DISPLACED, RUN_AGAIN = 0, 1, 2
local READ_PER_STEP = 1000

function concurrency.slots_taken(key)
  return tonumber(redis.call('HGET', keys.slots, key) or 0)
end

-- Takes up to wanted[key] free slots of each key in `key_list`, and moves that many from `wanted`
-- to `granted`. A key with waiting jobs has no free slot.
local function take_free_slots(key_list, wanted, limit, granted)
  local stored, fields = redis.call('HMGET', keys.slots, unpack(key_list)), {}
  local may_wait = redis.call('EXISTS', keys.gated) == 1
  for i, key in ipairs(key_list) do
    local taken = tonumber(stored[i] or 0)
    local count = math.min(wanted[key], limit - taken)
    granted[key] = granted[key] or 0
    if count > 0
      and (not may_wait or wait_lists.is_empty(keys.gated, indexes.wait_list_for('key', key))) then
      wanted[key], granted[key] = wanted[key] - count, granted[key] + count
      fields[#fields + 1], fields[#fields + 2] = key, partition.integer(taken + count)
    end
  end
  if fields[1] then
    redis.call('HSET', keys.slots, unpack(fields))
  end
  return granted
end

local function try_key_slot(id, spec)
  local key = spec.key
  if take_free_slots({ key }, { [key] = 1 }, spec.limit, {})[key] == 0 then
    return false
  end
  holds.set(id, key, spec.unique_key)
  return true
end

-- Returns the id and the entry of a job that has the key's slot while it waits for dependencies.
local function idle_holder(key)
  local holder = redis.call('HGET', keys.slots, '\t' .. key)
  local entry = holder and holds.has_key_slot(holder) and entries.of(holder)
  if entry and entry.place == 'inputs' then
    return holder, entry
  end
end

-- Has the jobs of a key that wait for their dependencies give way: see flow_control/key_order.lua.
local function make_way(key, for_good)
  key_order.start_giving_way(key, for_good)
  local holder = idle_holder(key)
  if holder then
    concurrency.give_up_slots({ holder })
  end
end

-- Call this before a job that a relay has brought takes its turn, if other jobs depend on it.
function concurrency.make_way_for_late_job(spec, output)
  if spec.limit > 0 and key_order.may_be_awaited(spec.key, output) then
    make_way(spec.key)
  end
end

-- Calls make_way for a job's key, if the job is in that key's wait list.
function concurrency.make_way_for(id)
  local key = indexes.waits_for('key', entries.of(id).place)
  if key then
    make_way(key)
  end
end

-- Takes the key slot from a job that only waits for its dependencies. Returns whether it did.
local function take_idle_slot(id, spec)
  local holder, entry = idle_holder(spec.key)
  if not holder then
    return false
  elseif concurrency.slots_taken(spec.key) > 1 then
    make_way(spec.key) -- Jobs with a higher limit are running, so this job cannot start yet.
    return try_key_slot(id, spec)
  end
  holds.drop_key_slots({ holder })
  local wait_list =
    { place = indexes.wait_list_for('key', spec.key), ticket = indexes.new_ticket(DISPLACED) }
  transition.add(holder, entry, entries.change(entry, wait_list))
  transition.flush()
  holds.set(id, spec.key, spec.unique_key)
  return true
end

-- Calls make_way for a job with a limit above 1 that has found no free slot. With a negative
-- priority, the job would also wait behind the jobs that have yet to come.
local function make_way_for_higher_limit(key, spec)
  make_way(key, spec.priority < 0)
end

-- Tries to get a key slot for a job. `is_late` says that later jobs may have taken their turns.
function concurrency.get_key_slot(id, spec, is_late)
  if holds.has_key_slot(id) or try_key_slot(id, spec) then
    return true
  elseif spec.limit == 1 then
    return is_late and take_idle_slot(id, spec)
  end
  make_way_for_higher_limit(spec.key, spec)
  return try_key_slot(id, spec)
end

-- Like concurrency.get_key_slot, for wanted[key] new jobs of each key in `key_list`, which are like
-- `spec`. Returns how many slots they have got, by key. The caller records who holds those.
function concurrency.take_slots(key_list, wanted, spec)
  local granted, full = take_free_slots(key_list, wanted, spec.limit, {}), {}
  for _, key in ipairs(spec.limit > 1 and key_list or {}) do
    if wanted[key] > 0 then
      make_way_for_higher_limit(key, spec)
      full[#full + 1] = key
    end
  end
  return full[1] and take_free_slots(full, wanted, spec.limit, granted) or granted
end

-- Whether a job that has all its dependencies' results takes its turn for a key slot now.
function concurrency.wants_slot(spec, state)
  return spec.limit == 1 or (spec.limit > 1 and lifecycle.is_claimable(state, partition.now))
end

-- Issues a job's ticket for its key's wait list.
function concurrency.new_ticket(spec, is_late)
  return indexes.new_ticket(spec.limit > 1 and spec.priority or is_late and RUN_AGAIN or USUAL)
end

-- Whether a job with flow control is known to need neither a key slot nor any dependency.
function concurrency.has_passed(id, spec)
  return spec.dependency_count == 0 and (spec.limit == 0 or holds.has_key_slot(id))
end

-- Like indexes.choose, for a job with flow control. With a limit of 1, the job's turn counts from
-- its admission. With a higher limit, in a later run, or once it `has_waited` without a turn, the
-- job takes no key slot until it could start.
function concurrency.choose(id, state, spec, crashes, run, has_waited, resumes)
  local lacks_results = spec.dependency_count > 0 and not dependencies.are_complete(id, spec)
  local is_late = run > 1 or has_waited
  local wants_slot = concurrency.wants_slot(spec, state)
    and (not lacks_results or (spec.limit == 1 and (not is_late or holds.has_key_slot(id))))
  if wants_slot and not concurrency.get_key_slot(id, spec, is_late) then
    return indexes.wait_list_for('key', spec.key), concurrency.new_ticket(spec, is_late)
  elseif lacks_results then
    if wants_slot then
      redis.call('HSET', keys.slots, '\t' .. spec.key, id)
    end
    return 'inputs', ''
  end
  return indexes.choose(state, spec, crashes, '', resumes)
end

-- Moves a job to its next index, after it has got a key slot, its dependencies or its due time.
function concurrency.move_on(id, entry, spec)
  local place, ticket =
    concurrency.choose(id, entry.state, spec, entry.crashes, entry.run, true, entry.began_at > 0)
  transition.add(id, entry, entries.change(entry, { place = place, ticket = ticket }))
  transition.flush()
end

-- Gives free key slots to the first counts[n] jobs in the wait list of each key key_list[n], as far
-- as their limits allow. Keeps taken[key] up to date. Returns the same for the keys whose later
-- jobs may get slots too. Only the keys in `may_rise` can have later jobs with higher limits.
local function fill_slots(key_list, counts, taken, may_rise)
  local names, left, held, open, open_counts = {}, {}, holds.batch(), {}, {}
  for n = 1, #key_list do
    names[n] = indexes.wait_list_for('key', key_list[n])
  end
  local front = wait_lists.read(keys.gated, names, counts)
  local ids, ends, first = front.ids, front.ends, 1
  for n = 1, #key_list do
    local key, is_full = key_list[n], false
    for i = first, ends[n] do
      local id, entry = ids[i], front.entries[i]
      local record, spec, header_length = front.records[i], false, nil
      if entry then
        spec, header_length = records.shared_spec(record)
      end
      is_full = spec and not spec.is_corrupt and taken[key] >= spec.limit
      if is_full then
        break
      elseif spec and spec.is_corrupt then
        -- Its limit cannot be read. It needs no slot, because the claim that meets it fails it.
        transition.add(id, entry, entry)
      elseif spec then
        -- Most jobs need nothing else of their own, and a spec for each would take long to make.
        spec = (spec.is_throttled or spec.dependency_count > 0) and records.spec(record) or spec
        if spec.dependency_count == 0 or dependencies.are_complete(id, spec)
          or not key_order.must_give_way(key, wait_lists.ticket(front.members[i], names[n])) then
          taken[key] = taken[key] + 1
          held.set(id, key, records.unique_key(record, header_length, key))
          is_full = not may_rise[key] and spec.limit == 1 and spec.dependency_count == 0
        end
        if spec.dependency_count == 0 then
          requeue(id, entry, spec)
        else
          held.write()
          concurrency.move_on(id, entry, spec)
        end
      end
      left[#left + 1] = front.members[i]
    end
    if not is_full and ends[n] - first + 1 == counts[n] then
      open_counts[#open + 1] = math.min(2 * counts[n], math.ceil(READ_PER_STEP / #key_list))
      open[#open + 1] = key
    end
    first = ends[n] + 1
  end
  if left[1] then
    redis.call('ZREM', keys.gated, unpack(left))
    held.write()
    transition.flush()
    wakeup.wake(keys.wake)
  end
  return open, open_counts
end

-- Hands freed[key] slots of each key in `key_list` on to the first jobs in the key's wait list.
function concurrency.hand_slots_on(key_list, freed)
  if not key_list[1] then
    return
  end
  local stored, taken, counts = redis.call('HMGET', keys.slots, unpack(key_list)), {}, {}
  local open = redis.call('EXISTS', keys.gated) == 1 and key_list or {}
  local have_given_way, may_rise = open[1] and key_order.have_given_way(key_list) or {}, {}
  for n = 1, #key_list do
    local key = key_list[n]
    stored[n] = tonumber(stored[n] or 0)
    taken[key], counts[n] = math.max(stored[n] - freed[key], 0), freed[key]
    if have_given_way[n] or freed[key] == 0 then
      -- One more job is looked at, since its limit may leave a slot free.
      may_rise[key], counts[n] = true, freed[key] + 1
    end
  end
  while open[1] do
    open, counts = fill_slots(open, counts, taken, may_rise)
  end
  local changed, unused, fields = {}, {}, {}
  for n, key in ipairs(key_list) do
    if taken[key] == 0 then
      unused[#unused + 1], fields[#fields + 1], fields[#fields + 2] = key, key, '\t' .. key
    elseif taken[key] ~= stored[n] then
      changed[#changed + 1], changed[#changed + 2] = key, partition.integer(taken[key])
    end
  end
  if changed[1] then
    redis.call('HSET', keys.slots, unpack(changed))
  end
  if unused[1] then
    redis.call('HDEL', keys.slots, unpack(fields))
    key_order.clear(unused)
  end
end

-- Takes their key slots from jobs that have not ended.
function concurrency.give_up_slots(ids)
  concurrency.hand_slots_on(key_batches.give_up(holds.drop_key_slots(ids)))
end

-- Frees the key slots and the unique keys of jobs that have just ended.
function concurrency.free(ids)
  local slots, unique_keys = holds.remove(ids)
  if slots then
    unique.release(ids, unique_keys)
    concurrency.hand_slots_on(key_batches.give_up(slots))
  end
end

return concurrency
