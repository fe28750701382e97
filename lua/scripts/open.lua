-- flags: allow-oom
-- Prepares a partition for a new connection: creates it if need be, and starts a new epoch if the
-- server has changed, because a restart or a failover may have rolled writes back.
--   args.server      identifies the server's run, or is empty if the client may not ask
--   args.nonce       random: the id of a new installation or epoch
--   args.partitions  the size of the realm, if this creates it
-- Returns {installation, partitions, Redis's clock}.
local partition = require('partition')

local EPOCHS_KEPT = 100

if redis.call('HEXISTS', keys.meta, 'format') == 0 then
  redis.call('HSET', keys.meta, 'format', partition.FORMAT, 'partitions', args.partitions,
    'installation', args.nonce, 'epoch', args.nonce, 'server', args.server, 'admissions', 0,
    'past_epochs', '')
end

local refusal = partition.enter()
if refusal then
  return refusal
end

local meta = redis.call('HMGET', keys.meta, 'server', 'admissions', 'past_epochs', 'partitions')
if args.server ~= '' and args.server ~= meta[1] then
  local past = { partition.epoch .. ':' .. meta[2] }
  for epoch in string.gmatch(meta[3], '%S+') do
    past[#past + 1] = epoch
  end
  redis.call('HSET', keys.meta, 'server', args.server, 'epoch', args.nonce,
    'past_epochs', table.concat(past, ' ', 1, math.min(#past, EPOCHS_KEPT)))
end

return { partition.installation, tonumber(meta[4]), partition.clock }
