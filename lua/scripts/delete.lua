-- flags: allow-oom
-- Forgets a finished job now. Returns "done", "unfinished" or "missing".
-- An index entry that it shares with other jobs stays until they are forgotten.
local glance = require('glance')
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
end
retention.leave(args.id)
retention.forget({ args.id })
return request.remember('done')
