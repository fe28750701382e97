-- Starts a new run of a failed, lost or cancelled job. The old outcome joins its history.
-- Returns "done", "missing", "unfinished" or "succeeded".
local lifecycle = require('lifecycle')
local moves = require('moves')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')
local request = require('request')
local retention = require('retention')

local refusal, reply = request.enter()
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

local place, ticket = places.choose(lifecycle.AVAILABLE, pacts.spec(record), 0, '')
local next_run = pacts.change(pacts.NEW, {
  generation = pact.generation, run = pact.run + 1, place = place, ticket = ticket,
})
moves.archive(args.id, text)
retention.leave(args.id)
redis.call('HSET', keys.states, args.id, next_run.text)
places.enter({ args.id }, next_run)
places.wake(keys.wake)
return request.remember('done')
