-- An eviction takes a whole key and says nothing. So each container whose loss nothing else would
-- show has its size counted elsewhere, and the two are compared now and then.
local history = require('history')

local inventory = {}

-- Each has its key, the command that measures it, and the hash that counts it.
local CONTAINERS = {
  outbox = { keys.outbox, 'ZCARD', keys.meta },
  timers = { keys.timers, 'HLEN', keys.meta },
  resources = { keys.resources, 'HLEN', keys.meta },
  resource_keys = { keys.resource_keys, 'ZCARD', keys.meta },
  agenda = { keys.agenda, 'ZCARD', keys.counters },
  followers = { keys.followers, 'ZCARD', keys.counters },
  holds = { keys.holds, 'HLEN', keys.counters },
}

-- Returns `change`, which is what a command that added or removed entries answered.
function inventory.count(name, change)
  if change ~= 0 then
    redis.call('HINCRBY', CONTAINERS[name][3], 'size:' .. name, change)
  end
  return change
end

-- A loss is recorded once: the count then starts again from what is there.
function inventory.audit()
  for name, container in pairs(CONTAINERS) do
    local key, measure, counts = unpack(container)
    local missing = (redis.call('HGET', counts, 'size:' .. name) or 0) - redis.call(measure, key)
    if missing > 0 then
      inventory.count(name, -missing)
      history.record_loss()
    end
  end
end

return inventory
