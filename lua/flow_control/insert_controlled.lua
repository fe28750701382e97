-- Stores new jobs that may have flow control or dependencies. The client sends the payload of such
-- a job after a line of its keys: see queue/records.lua.
local by_name = require('jobs/by_name')
local concurrency = require('flow_control/concurrency')
local dependants = require('workflows/dependants')
local entries = require('queue/entries')
local first_state = require('jobs/first_state')
local holds = require('flow_control/holds')
local identifiers = require('base/identifiers')
local indexes = require('queue/indexes')
local insert = require('jobs/insert')
local key_order = require('flow_control/key_order')
local limit_settings = require('flow_control/limit_settings')
local limit_terms = require('flow_control/limit_terms')
local partition = require('base/partition')
local placement = require('flow_control/placement')
local records = require('queue/records')
local result_requests = require('workflows/result_requests')
local terminate = require('jobs/terminate')
local transition = require('queue/transition')
local unique = require('flow_control/unique')
local unique_owner = require('flow_control/unique_owner')
local wakeup = require('queue/wakeup')

local function store(ids, preambles, payloads)
  redis.call('HDEL', keys.blobs, unpack(ids))
  local fields = {}
  for i, id in ipairs(ids) do
    fields[2 * i - 1], fields[2 * i] = id, preambles[i] .. insert.store_payload(id, payloads[i])
  end
  redis.call('HSET', keys.pacts, unpack(fields))
end

-- Wakes a runner, unless the job waits for a key slot or for its dependencies.
local function announce(id, entry)
  if not indexes.waits_for('key', entry.place) and entry.place ~= 'inputs' then
    first_state.announce(id, entry)
  end
end

-- Gives a debounced job the latest arguments, and restarts its delay. Returns false if it is too
-- late for that, because the job has been claimed.
local function update_debounced(owner, preamble, payload, spec)
  local id = identifiers.local_id(owner)
  local entry = entries.of(id)
  if entry.attempts > 0 or entry.run > 1 then
    return false
  end
  local record = spec.latest_start ~= '' and redis.call('HGET', keys.pacts, id)
  local latest = record and records.latest_start(records.spec(record), record)
  if latest then
    local start = partition.instant(spec.start) > latest and partition.integer(latest) or spec.start
    preamble = records.with_starts(preamble, start, latest)
    spec = records.spec(preamble)
  end
  store({ id }, { preamble }, { payload })
  local state, place, ticket = first_state.of(spec), entry.place, entry.ticket
  if not indexes.waits_for('key', place) then
    place, ticket = concurrency.choose(id, state, spec, 0, 1)
  end
  terminate.add_tombstone(id, entry)
  -- The cause may tell of a wait for a worker that can read the arguments that have been replaced.
  local updated =
    entries.change(entry, { state = state, place = place, ticket = ticket, cause = '' })
  transition.add(id, entry, updated)
  transition.flush()
  announce(id, updated)
  return true
end

-- Returns the id of an existing job that has the unique key in `spec` and stands in for a new job.
local function merge(preamble, payload, spec, deadline)
  local owner = unique_owner(spec)
  if owner and not spec.debounced then
    unique.extend(spec.unique_key, deadline)
    return owner
  end
  return owner and update_debounced(owner, preamble, payload, spec) and owner or nil
end

-- Places a job that has dependencies, or that other jobs may depend on although it comes late.
local function place_in_workflow(id, spec, state, after, output)
  if spec.unique_key ~= '' then
    holds.set(id, '', spec.unique_key)
  end
  if output and output.origin and dependants.may_exist(id) then
    concurrency.make_way_for_late_job(spec, output)
  end
  local place, ticket = concurrency.choose(id, state, spec, 0, 1)
  local entry = entries.change(entries.NEW, { state = state, place = place, ticket = ticket })
  entries.store({ id }, entry)
  indexes.add({ id }, entry)
  announce(id, entry)
  if spec.dependency_count > 0 then
    key_order.note_dependant(spec, output)
    terminate.check_dependencies(id, entry, spec)
    result_requests.send(id, spec, after)
  end
end

local function new_batch()
  return { ids = {}, preambles = {}, payloads = {}, specs = {}, unique_keys = {} }
end

-- Stores the jobs of a batch, none of which is a duplicate.
local function admit(batch, deadline, after, output)
  local ids, specs = batch.ids, batch.specs
  local state = first_state.of(specs[1])
  store(ids, batch.preambles, batch.payloads)
  redis.call('HINCRBY', keys.counters, 'admitted', partition.integer(#ids))
  unique.set_owners(ids, specs, deadline, state)
  if specs[1].dependency_count == 0 and not (output and output.origin) then
    return placement(ids, specs, state)
  end
  for i, id in ipairs(ids) do
    place_in_workflow(id, specs[i], state, after, output)
  end
end

-- Takes the arguments of insert.plain, then `after`, and for a child job its parsed `output`.
-- Returns the ids of the existing jobs that were found in place of new ones, by position.
return function(header, ids, texts, first, after, output)
  local shared = records.shared_spec(header)
  if not shared.flow_control then
    return insert.plain(header, ids, texts, first)
  end
  header = shared.is_by_name and by_name.with_sender(header) or header
  local split = records.controlled_preambles(header, partition.now)
  local preambles, payloads, specs = {}, {}, {}
  for i = 1, #ids do
    preambles[i], payloads[i], specs[i] = split(texts[first + i - 1])
  end
  if shared.has_limits then
    limit_settings.note(limit_terms.of(specs[1]))
  end
  local deadline = records.deadline(shared, preambles[1], entries.NEW)
  local has_owner, is_taken = unique.have_owners(specs), {}
  local existing_ids, stored, batch = {}, {}, new_batch()
  for i, id in ipairs(ids) do
    local unique_key = specs[i].unique_key
    if batch.unique_keys[unique_key] then
      admit(batch, deadline, after, output) -- The owner has to be stored to be found.
      batch = new_batch()
    end
    if has_owner[i] or is_taken[unique_key] then
      existing_ids[i] = merge(preambles[i], payloads[i], specs[i], deadline)
    end
    if not existing_ids[i] then
      local n = #batch.ids + 1
      batch.ids[n], batch.preambles[n], batch.payloads[n] = id, preambles[i], payloads[i]
      batch.specs[n] = specs[i]
      if unique_key ~= '' then
        batch.unique_keys[unique_key], is_taken[unique_key] = true, true
      end
    end
    -- An existing job that is debounced has been given this job's record.
    if shared.is_by_name and (shared.debounced or not existing_ids[i]) then
      stored[#stored + 1] = identifiers.local_id(existing_ids[i] or id)
    end
  end
  if batch.ids[1] then
    admit(batch, deadline, after, output)
  end
  if stored[1] then
    by_name.index(shared.task, stored)
  end
  wakeup.add_route(args.queue, shared.task)
  return existing_ids
end
