-- Stores new jobs that share a header, and offers them.
local lifecycle = require('lifecycle')
local notices = require('notices')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')

local admit = {}

local INLINE_BYTES = 2048

function admit.first_state(spec)
  if spec.start == '' then
    return lifecycle.AVAILABLE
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
    notices.wake(keys.wake)
  end
end

local function offer_with_state(header, ids)
  local spec = pacts.spec(header)
  local state = admit.first_state(spec)
  local place, ticket = places.choose(state, spec, 0, '')
  local pact = pacts.change(pacts.NEW, { state = state, place = place, ticket = ticket })
  local states = {}
  for i = 1, #ids do
    states[2 * i - 1], states[2 * i] = ids[i], pact.text
  end
  redis.call('HSET', keys.states, unpack(states))
  places.enter(ids, pact)
  admit.announce(ids[1], pact)
end

-- For jobs without flow control. The payload of ids[i] is payloads[first + i - 1].
function admit.plain(header, ids, payloads, first)
  local preamble, records = string.format('\n%d\n', partition.now), {}
  for i = 1, #ids do
    local id = ids[i]
    records[2 * i - 1] = id
    records[2 * i] = header .. preamble .. admit.store_payload(id, payloads[first + i - 1])
  end
  redis.call('HSET', keys.pacts, unpack(records))
  redis.call('HINCRBY', keys.counters, 'admitted', partition.integer(#ids))
  -- Most jobs have no priority and no start. They need no stored state, nor the modules for one.
  if string.find(header, '^[^\t]*\t\t\t') then
    redis.call('RPUSH', keys.ready, unpack(ids))
    notices.wake(keys.wake)
  else
    offer_with_state(header, ids)
  end
  notices.add_route(args.queue, string.match(header, '^[^\t]*'))
  return {}
end

return admit
