-- flags: allow-oom
-- Forgets a finished job now. Returns "done", "unfinished" or "missing"; or "more" if it has so
-- many inputs that this call only dropped some of them.
-- An index entry that it shares with other jobs stays until they are forgotten.
local glance = require('glance')
local pacts = require('pacts')
local partition = require('partition')
local request = require('request')
local retention = require('retention')

local INPUTS_PER_CALL = 1000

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

local inputs = tonumber(redis.call('HGET', keys.inputs, args.id .. '#') or 0)
if inputs > INPUTS_PER_CALL then
  local fields = {}
  for i = 1, INPUTS_PER_CALL do
    fields[i] = string.format('%s:%d', args.id, inputs - i)
  end
  redis.call('HDEL', keys.inputs, unpack(fields))
  redis.call('HINCRBY', keys.inputs, args.id .. '#', -INPUTS_PER_CALL)
  return request.remember('more')
end
retention.leave(args.id)
retention.forget({ args.id })
return request.remember('done')
