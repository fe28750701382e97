-- Stores new jobs that share a header, and offers them.
local partition = require('partition')
local places = require('places')

local admit = {}

local INLINE_BYTES = 2048

function admit.first_state(spec)
  if spec.start == '' then
    return require('lifecycle').AVAILABLE
  end
  return { kind = 'deferred', reclaimable_at = partition.instant(spec.start) }
end

-- Returns what is to follow the preamble of the job's record.
function admit.store_payload(id, payload)
  if #payload <= INLINE_BYTES then
    return payload
  end
  redis.call('HSET', keys.blobs, id, payload)
  return ''
end

-- A delayed job is news only if it is now the next to fall due.
function admit.announce(id, pact)
  if pact.place ~= 'delayed' or redis.call('ZRANK', keys.delayed, id) == 0 then
    places.wake(keys.wake)
  end
end

-- Most jobs have no priority and no start. They need no stored state, nor the modules for one.
local function first_version(header)
  if string.find(header, '^[^\t]*\t\t\t') then
    return { place = 'ready' }
  end
  local pacts = require('pacts')
  local spec = pacts.spec(header)
  local state = admit.first_state(spec)
  local place, ticket = places.choose(state, spec, 0, '')
  return pacts.change(pacts.NEW, { state = state, place = place, ticket = ticket })
end

-- For jobs without flow control. The payload of ids[i] is payloads[first + i - 1].
function admit.plain(header, ids, payloads, first)
  local pact = first_version(header)
  local preamble = header .. '\n' .. partition.integer(partition.now) .. '\n'
  local records, states = {}, {}
  for i = 1, #ids do
    local id = ids[i]
    records[2 * i - 1] = id
    records[2 * i] = preamble .. admit.store_payload(id, payloads[first + i - 1])
    if pact.text then
      states[2 * i - 1], states[2 * i] = id, pact.text
    end
  end

  redis.call('HSET', keys.pacts, unpack(records))
  if pact.text then
    redis.call('HSET', keys.states, unpack(states))
  end
  places.enter(ids, pact)
  redis.call('HINCRBY', keys.counters, 'admitted', #ids)
  admit.announce(ids[1], pact)
  places.add_route(args.queue, string.match(header, '^[^\t]*'))
  return {}
end

return admit
