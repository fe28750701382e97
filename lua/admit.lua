-- Stores new jobs that share a header, and offers them.
local lifecycle = require('lifecycle')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')

local INLINE_BYTES = 2048

local function first_version(spec)
  if spec.start == '' and spec.priority == 0 then
    return pacts.NEW
  end
  local state = lifecycle.AVAILABLE
  if spec.start ~= '' then
    state = { kind = 'deferred', reclaimable_at = partition.instant(spec.start) }
  end
  local place, ticket = places.choose(state, spec, 0, '')
  return pacts.change(pacts.NEW, { state = state, place = place, ticket = ticket })
end

-- The payload of ids[i] is payloads[first + i - 1].
return function(header, ids, payloads, first)
  local spec = pacts.spec(header)
  local pact = first_version(spec)
  local preamble = header .. '\n' .. partition.integer(partition.now) .. '\n'
  local records, states = {}, {}
  for i = 1, #ids do
    local id, payload = ids[i], payloads[first + i - 1]
    if #payload > INLINE_BYTES then
      redis.call('HSET', keys.blobs, id, payload)
      payload = ''
    end
    records[2 * i - 1], records[2 * i] = id, preamble .. payload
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
  -- A delayed job is news only if it is now the next to fall due.
  if pact.place ~= 'delayed' or redis.call('ZRANK', keys.delayed, ids[1]) == 0 then
    places.wake(keys.wake)
  end
  places.add_route(args.queue, spec.task)
end
