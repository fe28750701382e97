-- Admits jobs that share a task and options. The rest of ARGV is their payloads.
--   args.header       the first line of each job's record
--   args.route        "<queue>\t<task>", from which workers learn which queues to serve
--   args.key          the guard of an idempotency key, or empty
--   args.fingerprint  what a repeat of that key must match
-- Returns "<identity> <epoch> <admission>". Job n has the id <identity> and n as three hex digits.
local guards = require('guards')
local lifecycle = require('lifecycle')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')
local request = require('request')

local INLINE_BYTES = 2048
local KEY_LIFETIME = 24 * 3600 * 1000

local refusal, receipt = request.enter()
if refusal or receipt then
  return refusal or receipt
end

if args.key ~= '' then
  local expiry, fingerprint, first_receipt = guards.read(args.key)
  if expiry and partition.now <= expiry then
    if fingerprint ~= args.fingerprint then
      return partition.refuse('conflict', 'key')
    end
    return request.remember(first_receipt)
  end
end

local function first_version(spec)
  if spec.start == '' and spec.priority == 0 then
    return pacts.NEW
  end
  local state = lifecycle.AVAILABLE
  if spec.start ~= '' then
    local delay = tonumber(string.match(spec.start, '^%+(%d+)') or '')
    local start = delay and partition.after(delay) or tonumber(spec.start)
    state = { kind = 'deferred', reclaimable_at = start }
  end
  local place, ticket = places.choose(state, spec, 0, '')
  return pacts.change(pacts.NEW, { state = state, place = place, ticket = ticket })
end

local pact = first_version(pacts.spec(args.header))
local preamble = args.header .. '\n' .. partition.integer(partition.now) .. '\n'
local ids, records, states = {}, {}, {}
for i = 1, #ARGV - args.rest + 1 do
  local id, payload = string.format('%s%03x', request.identity, i - 1), ARGV[args.rest + i - 1]
  if #payload > INLINE_BYTES then
    redis.call('HSET', keys.blobs, id, payload)
    payload = ''
  end
  ids[i], records[2 * i - 1], records[2 * i] = id, id, preamble .. payload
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
if redis.call('SADD', keys.routes, args.route) == 1 then
  places.wake(keys.new_route)
end

local admission = redis.call('HINCRBY', keys.meta, 'admissions', 1)
receipt = string.format('%s %s %d', request.identity, partition.epoch, admission)
if args.key ~= '' then
  guards.write(args.key, partition.now + KEY_LIFETIME, args.fingerprint, receipt, KEY_LIFETIME)
end
return request.remember(receipt)
