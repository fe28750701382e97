-- flags: allow-oom
-- Cancels an unfinished job. If a worker holds it, that worker's result will be refused.
-- Returns "done", "finished" if the job had already ended, or "missing".
local overrule = require('overrule')
local pacts = require('pacts')
local request = require('request')

local refusal, reply = request.enter()
if refusal or reply then
  return refusal or reply
end

local record = redis.call('HGET', keys.pacts, args.id)
local pact = pacts.read(redis.call('HGET', keys.states, args.id))
if not record then
  return request.remember('missing')
elseif pact.state.kind == 'settled' then
  return request.remember('finished')
end
overrule.void_entry(args.id, pact)
overrule.cancel(args.id, pact, pacts.spec(record))
return request.remember('done')
