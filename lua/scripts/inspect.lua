-- flags: allow-oom
-- Reads one job, first ending it if its deadline has passed.
--   args.watcher  a client to tell when the job finishes, or empty
--   args.detail   1 to include the history
-- Returns {now, epoch, past epochs, damaged}, then {record without payload, state, history} if the
-- job is there. `damaged` says that data which must exist is gone.
local overrule = require('overrule')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')

local WATCHERS_BYTES = 1024
local READY_SEARCH = 200

local refusal = partition.enter()
if refusal then
  return refusal
end

local id = args.id

local function records_are_missing()
  local counts = redis.call('HMGET', keys.counters, 'admitted', 'forgotten')
  return redis.call('HLEN', keys.pacts) < (counts[1] or 0) - (counts[2] or 0)
end

-- A long ready list is not searched: a job that is not in it is noticed once the list is short.
local function is_in_its_place(pact)
  if pact.place == 'leases' then
    return redis.call('ZSCORE', keys.leases, id)
  elseif pact.place == 'delayed' then
    return redis.call('ZSCORE', keys.delayed, id)
  elseif pact.place == 'ready' then
    return redis.call('LLEN', keys.ready) > READY_SEARCH or redis.call('LPOS', keys.ready, id)
  end
  return redis.call('ZSCORE', keys.lines, places.line_member(pact, id))
end

local function watch()
  local watchers = redis.call('HGET', keys.watchers, id) or ''
  if not string.find(watchers, args.watcher, 1, true) then
    redis.call('HSET', keys.watchers, id,
      string.sub(watchers, -WATCHERS_BYTES) .. ' ' .. args.watcher)
  end
end

local function read()
  local record, text = redis.call('HGET', keys.pacts, id), redis.call('HGET', keys.states, id)
  local pact = pacts.read(text)
  if pact.forget_at == 0 or partition.now < pact.forget_at then
    return record, text, pact
  end
end

local record, text, pact = read()
if record and pact.state.kind ~= 'held' and pact.state.kind ~= 'settled' then
  local spec = pacts.spec(record)
  local deadline = pacts.deadline(spec, record, pact)
  if deadline and deadline < partition.now and is_in_its_place(pact) then
    overrule.void_entry(id, pact)
    overrule.expire(id, pact, spec)
    record, text, pact = read()
  end
end

local reply = { partition.now, partition.epoch, redis.call('HGET', keys.meta, 'past_epochs'), 0 }
if not record then
  reply[4] = records_are_missing() and 1 or 0
  return reply
end

if pact.state.kind ~= 'settled' then
  reply[4] = is_in_its_place(pact) and 0 or 1
  if args.watcher ~= '' then
    watch()
  end
end
reply[5] = {
  string.match(record, '^[^\n]*\n%d+\n'), text or '',
  args.detail == '1' and redis.call('HGET', keys.history, id) or '',
}
return reply
