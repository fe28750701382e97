-- flags: allow-oom
-- Forgets a finished job now. Returns "done", "unfinished" or "missing"; or "more" if it has so
-- many inputs that this call only dropped some of them.
-- An index entry that it shares with other jobs stays until they are forgotten.
local glance = require('glance')
local inputs = require('inputs')
local pacts = require('pacts')
local partition = require('partition')
local request = require('request')
local retention = require('retention')

local refusal, reply = request.enter('administer')
if refusal or reply then
  return refusal or reply
end

local text = glance(args.id)
local pact = pacts.read(text or false)
if not pacts.is_readable_job(redis.call('HGET', keys.pacts, args.id), pact, partition.now) then
  return request.remember('missing')
elseif text ~= nil and pact.state.kind ~= 'settled' then
  return request.remember('unfinished')
elseif inputs.thin_out(args.id) then
  return request.remember('more')
end
retention.leave(args.id)
retention.forget({ args.id })
return request.remember('done')
