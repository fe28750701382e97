-- Gives new jobs with flow control their first states and indexes, many at a time. The jobs share a
-- header and have no dependencies. For any other job, see concurrency.choose.
local concurrency = require('flow_control/concurrency')
local entries = require('queue/entries')
local first_state = require('jobs/first_state')
local holds = require('flow_control/holds')
local indexes = require('queue/indexes')
local wait_lists = require('queue/wait_lists')

-- Returns how many key slots the jobs have got, by key.
local function take_slots(specs)
  local wanted, key_list = {}, {}
  for i = 1, #specs do
    local key = specs[i].key
    key_list[#key_list + 1] = not wanted[key] and key or nil
    wanted[key] = (wanted[key] or 0) + 1
  end
  return concurrency.take_slots(key_list, wanted, specs[1])
end

-- Stores and indexes jobs that need no key slot, or have one.
local function let_in(ids, specs, state)
  local first = 1
  for last = 1, #ids do
    if last == #ids or specs[last + 1].rate_key ~= specs[last].rate_key
      or specs[last + 1].limiters ~= specs[last].limiters then
      local place, ticket = indexes.choose(state, specs[last], 0, '')
      local entry = entries.change(entries.NEW, { state = state, place = place, ticket = ticket })
      local run = { unpack(ids, first, last) }
      entries.store(run, entry)
      indexes.add(run, entry)
      first_state.announce(run[1], entry)
      first = last + 1
    end
  end
end

-- `ids` ascend, and specs[i] is of ids[i]. Also records what the jobs hold.
return function(ids, specs, state)
  local shared = specs[1]
  local wants_slots = concurrency.wants_slot(shared, state)
  local granted = wants_slots and take_slots(specs)
  local passed, passed_specs, waiting, names, held = {}, {}, {}, {}, holds.batch()
  for i = 1, #ids do
    local spec = specs[i]
    local has_slot = granted and granted[spec.key] > 0
    if has_slot or not granted then
      passed[#passed + 1], passed_specs[#passed + 1] = ids[i], spec
    else
      waiting[#waiting + 1], names[#waiting + 1] = ids[i], indexes.wait_list_for('key', spec.key)
    end
    if has_slot then
      granted[spec.key] = granted[spec.key] - 1
    end
    if has_slot or spec.unique_key ~= '' then
      held.set(ids[i], has_slot and spec.key or '', spec.unique_key)
    end
  end
  held.write()
  let_in(passed, passed_specs, state)
  if waiting[1] then
    wait_lists.add(keys.gated, waiting, names, { concurrency.new_ticket(shared) },
      entries.change(entries.NEW, { state = state }))
  end
end
