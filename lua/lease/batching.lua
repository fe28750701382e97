-- Makes key batches out of what a claim has taken: see flow_control/key_batches.lua. This comes
-- last in a claim, so that a key's backlog gets only the capacity that no queued job wants.
-- A runner keeps only as many of a key's slots as it has free handler slots for, or else one. Its
-- other jobs of that key join those batches, and their key slots pass on for other runners.
local capacity = require('lease/capacity')
local concurrency = require('flow_control/concurrency')
local holds = require('flow_control/holds')
local identifiers = require('base/identifiers')
local indexes = require('queue/indexes')
local key_batches = require('flow_control/key_batches')
local lifecycle = require('lifecycle')
local partition = require('base/partition')
local records = require('queue/records')
local starts = require('lease/starts')
local transition = require('queue/transition')
local unique = require('flow_control/unique')
local wait_lists = require('queue/wait_lists')

local batching = {}

-- These bound what runs again after a lost host, and how long a runner keeps a key slot.
local MOST_JOBS = 100
local MOST_MICROS = 10000
-- A few long batches cost less than many short ones.
local FEWEST_READ = 20

local candidates = {}

-- Whether a job can be in a key batch. The job must be quick, and must be free to start a little
-- later and to be handed back. A job that has been tried before is likely to end its batch.
function batching.allows(entry, spec, known)
  return spec.limit > 0 and not spec.is_throttled and not known.slow
    and spec.dependency_count == 0 and not spec.is_by_name
    and entry.attempts == 0 and entry.run == 1 and entry.cause == ''
    and (spec.once == '' and known.once or spec.once) ~= '1'
end

-- Notes jobs that batching.allows, and that the claim has taken: those of `page` from the position
-- `first` to `last`. They share a header. The first `starting` of them have free handler slots.
function batching.note(page, first, last, known, starting)
  candidates[#candidates + 1] =
    { page = page, first = first, last = last, known = known, starting = starting }
end

-- Returns the noted jobs in groups, one for each key.
local function group_by_key()
  local groups, by_key = {}, {}
  for _, noted in ipairs(candidates) do
    local known = noted.known
    for i = noted.first, noted.last do
      local spec = records.spec(noted.page.records[i])
      local group = by_key[spec.key]
      if not group then
        group = { key = spec.key, limit = spec.limit, known = known, jobs = {}, starting = 0 }
        groups[#groups + 1], by_key[spec.key] = group, group
      end
      if group.limit == spec.limit and group.known.lane == known.lane then
        group.jobs[#group.jobs + 1] = { id = noted.page.ids[i], spec = spec, known = known }
        group.starting = group.starting + (i - noted.first < noted.starting and 1 or 0)
      end
    end
  end
  return groups
end

-- Returns how many more jobs of a task fit in a batch.
local function room_in(batch, known)
  local affordable = math.floor((MOST_MICROS - batch.micros) / math.max(known.cost, 1))
  return math.max(math.min(MOST_JOBS - #batch.ids, affordable), 0)
end

local function append(batch, id, spec, known)
  local n = #batch.ids + 1
  batch.ids[n], batch.unique_keys[n], batch.micros = id, spec.unique_key, batch.micros + known.cost
end

-- Deals a group's claimed jobs out to new batches. Returns those, and how many key slots are spare.
local function deal_claimed(group)
  local batches, spare = {}, 0
  for i, job in ipairs(group.jobs) do
    local batch = i > math.max(group.starting, 1) and batches[spare % #batches + 1]
    if batch and room_in(batch, job.known) > 0 then
      spare = spare + 1
    else
      batch = { ids = {}, unique_keys = {}, micros = 0 }
      batches[#batches + 1] = batch
    end
    append(batch, job.id, job.spec, job.known)
  end
  return batches, spare
end

-- Returns the known task of a waiting job that may join a group's batches, or nil.
local function known_if_next(group, entry, spec, record)
  local known = spec.limit == group.limit and capacity.known_task(spec)
  local deadline = spec.expires ~= '' and records.deadline(spec, record, entry)
  return known and known.lane == group.known.lane and batching.allows(entry, spec, known)
    and lifecycle.is_claimable(entry.state, partition.now)
    and not (deadline and deadline - partition.now < starts.WITHIN) and known
end

-- Returns the position of the last job that can be claimed on the same decision as the job at
-- `first`, and is not beyond `limit`. Also returns the specs of those jobs, by position.
local function last_alike(front, first, limit)
  local spec = records.spec(front.records[first])
  local last, specs = first, { [first] = spec }
  while last < limit and spec.expires == '' and front.entries[last + 1] == front.entries[first] do
    local other = records.spec(front.records[last + 1])
    if other ~= spec and other.shared ~= spec.shared then
      break
    end
    last, specs[last + 1] = last + 1, other
  end
  return last, specs
end

-- Returns how many jobs of a task can be dealt out to `batches` in turn, after `dealt` others.
local function room_in_turn(batches, dealt, known)
  local room = math.huge
  for turn = 0, #batches - 1 do
    room = math.min(room, turn + #batches * room_in(batches[(dealt + turn) % #batches + 1], known))
  end
  return room
end

-- Claims up to `count` jobs from the front of a key's wait list, and deals them out to `batches`.
-- Returns how many.
local function deal_waiting(group, batches, count, take)
  local front = wait_lists.read(keys.gated, { indexes.wait_list_for('key', group.key) }, { count })
  local dealt = 0
  while front.entries[dealt + 1] do
    local first = dealt + 1
    local entry, record = front.entries[first], front.records[first]
    local known = known_if_next(group, entry, records.spec(record), record)
    local room = known and math.min(capacity.left_ahead(known), room_in_turn(batches, dealt, known))
    if not known or room == 0 then
      break
    end
    local last, specs = last_alike(front, first, dealt + room)
    local taken =
      take({ unpack(front.ids, first, last) }, entry, { unpack(front.records, first, last) })
    capacity.use_ahead(known, taken)
    for i = first, dealt + taken do
      append(batches[(i - 1) % #batches + 1], front.ids[i], specs[i], known)
    end
    dealt = dealt + taken
    if dealt < last then
      break
    elseif specs[first].expires ~= '' then
      unique.note_state(front.ids[first], { kind = 'held' })
    end
  end
  if dealt > 0 then
    redis.call('ZREM', keys.gated, unpack(front.members, 1, dealt))
  end
  return dealt
end

-- Gives the jobs of each batch their shared slot, and adds the batch to the list `made`.
local function store(key, batches, made)
  local held = holds.batch()
  for _, batch in ipairs(batches) do
    if batch.ids[2] then
      local slot = key_batches.create(key, batch.ids)
      for i, id in ipairs(batch.ids) do
        held.set(id, slot, batch.unique_keys[i])
      end
      made[#made + 1] = identifiers.join(batch.ids)
    end
  end
  held.write()
end

-- Whether a key has waiting jobs, and no more slots taken than their limit would allow.
local function has_backlog(group)
  return not wait_lists.is_empty(keys.gated, indexes.wait_list_for('key', group.key))
    and concurrency.slots_taken(group.key) <= group.limit
end

-- Makes the key batches, and returns each as its ids joined by spaces. The claim may take `room`
-- more jobs. take(ids, entry, records) leases some of those ids, and returns how many.
function batching.run(room, take)
  if redis.call('EXISTS', keys.gated) == 0 then
    return false
  end
  local groups, made, key_list, freed = group_by_key(), {}, {}, {}
  for n, group in ipairs(groups) do
    local count = math.min(room, capacity.left_ahead(group.known))
    if count > 0 and has_backlog(group) then
      local batches, spare = deal_claimed(group)
      local share = math.max(math.ceil(count / (#groups - n + 1)), FEWEST_READ)
      room = room - deal_waiting(group, batches, math.min(count, share, MOST_JOBS * #batches), take)
      store(group.key, batches, made)
      key_list[#key_list + 1], freed[group.key] = spare > 0 and group.key or nil, spare
    end
  end
  transition.flush()
  concurrency.hand_slots_on(key_list, freed)
  return made
end

return batching
