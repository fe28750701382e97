-- Starts a new run of a failed, lost or cancelled job. The old outcome joins its history.
-- Returns "done", "missing", "unfinished", "succeeded", or "taken" for its unique key.
local gates = require('gates')
local inputs = require('inputs')
local lifecycle = require('lifecycle')
local moves = require('moves')
local notices = require('notices')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')
local request = require('request')
local retention = require('retention')

local refusal, reply = request.enter('administer')
if refusal or reply then
  return refusal or reply
end

local record = redis.call('HGET', keys.pacts, args.id)
local text = redis.call('HGET', keys.states, args.id)
local pact = pacts.read(text)
if not pacts.is_readable_job(record, pact, partition.now) then
  return request.remember('missing')
elseif pact.state.kind ~= 'settled' then
  return request.remember('unfinished')
elseif pact.status == 'succeeded' then
  return request.remember('succeeded')
end

local spec = pacts.spec(record)
local place, ticket
if not spec.flow then
  place, ticket = places.choose(lifecycle.AVAILABLE, spec, 0, '')
else
  -- A debounced job that is run again leaves its token to the one that takes updates.
  if not spec.debounced then
    if gates.owner(spec) then
      return request.remember('taken')
    end
    gates.own(args.id, spec)
  end
  inputs.ask_again(args.id, spec)
  place, ticket = gates.choose(args.id, lifecycle.AVAILABLE, spec, 0, pact.run + 1)
end
-- It is due from now, or its queue would seem to have kept it waiting since it was enqueued.
local next_run = pacts.change(pacts.NEW, {
  state = { kind = 'deferred', reclaimable_at = partition.now },
  generation = pact.generation, run = pact.run + 1, place = place, ticket = ticket,
})
moves.archive(args.id, text)
retention.leave(args.id)
redis.call('HSET', keys.states, args.id, next_run.text)
places.enter({ args.id }, next_run)
redis.call('HINCRBY', keys.counters, 'reruns', 1)
notices.wake(keys.wake)
return request.remember('done')
