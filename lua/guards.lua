-- Repeat guards: what a request returned, kept for a while so that a repeat does nothing.
-- A guard is "<number> <digest> <reply>".
local partition = require('partition')

local guards = {}

function guards.read(name)
  local guard = redis.call('HGET', keys.guards, name)
  if guard then
    local number, digest, reply = string.match(guard, '^(%d+) (%S+) (.*)$')
    return tonumber(number), digest, reply
  end
end

-- Without its guards a partition cannot tell a repeat, so it disowns all requests made until now.
-- Call it on finding no guard, before writing one, which would hide the loss.
function guards.notice_loss()
  if redis.call('EXISTS', keys.guards) == 0 and redis.call('UNLINK', keys.guard_expiries) == 1 then
    partition.installation = string.sub(redis.sha1hex(partition.installation), 1, 16)
    redis.call('HSET', keys.meta, 'installation', partition.installation)
    require('history').record_loss()
  end
end

-- Returns how many it removed.
function guards.sweep(limit)
  return require('expire')(keys.guard_expiries, partition.clock - 1, limit, keys.guards)
end

function guards.write(name, number, digest, reply, lifetime)
  redis.call('HSET', keys.guards, name, string.format('%d %s ', number, digest) .. reply)
  local expiry = partition.integer(partition.clock + lifetime)
  if redis.call('ZADD', keys.guard_expiries, 'GT', expiry, name) == 1 then
    -- Each new guard pays for a few old ones, so they stay bounded with no worker running.
    guards.sweep(8)
  end
end

return guards
