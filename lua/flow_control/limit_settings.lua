-- What is known of each limit by its name, and what callers have changed. In the partition's hash
-- `limits`:
--   =<name>          "<kind> <the value that its jobs carry> <burst> <a value that replaces it>"
--   h<name>\31<key>  the instant until which the limit is held. With no key, all its keys are.
-- The sorted set `rates` has each field that is to be removed, by the microsecond of its expiry.
local partition = require('base/partition')

local limit_settings = {}

-- A limit that has had no job for this long is forgotten, unless its value has been replaced.
local REMEMBERED = 30 * 24 * 3600 * 1000

local cached = {}

local function get(field)
  if cached[field] == nil then
    cached[field] = redis.call('HGET', keys.limits, field)
  end
  return cached[field]
end

local function expire_at(field, instant)
  redis.call('ZADD', keys.rates, partition.integer(instant * 1000), field)
end

-- Returns a limit's kind, its declared value, its burst, and the value that replaces the declared
-- one or ''. Returns nil for an unknown limit.
function limit_settings.read(name)
  return string.match(get('=' .. name) or '', '^(%l) (%S+) (%S+) (%S*)$')
end

function limit_settings.write(name, kind, declared, burst, replacement)
  local field = '=' .. name
  cached[field] = string.format('%s %.17g %.17g %s', kind, declared, burst, replacement)
  redis.call('HSET', keys.limits, field, cached[field])
  if replacement == '' then
    expire_at(field, partition.now + REMEMBERED)
  else
    redis.call('ZREM', keys.rates, field)
  end
end

-- Returns the text of the value that replaces a job's own, or ''.
local function replacement_for(limit)
  local kind, _, _, replacement = limit_settings.read(limit.name)
  return kind == limit.kind and replacement or ''
end

-- Records the limits of a job that is being admitted, so that they can be listed and changed.
function limit_settings.note(limits)
  for _, limit in ipairs(limits) do
    if limit.name ~= '' then
      limit_settings.write(limit.name, limit.kind, limit.value, limit.burst, replacement_for(limit))
    end
  end
end

-- Returns the value that is in force for one of a job's limits.
function limit_settings.value(limit)
  return tonumber(replacement_for(limit)) or limit.value
end

local function end_of_hold(field)
  return tonumber(get(field)) or 0
end

-- Returns for how many more milliseconds one of a job's limits is held, which may be 0 or less.
function limit_settings.held_for(limit)
  return math.max(end_of_hold('h' .. limit.name .. '\31'),
    end_of_hold('h' .. string.sub(limit.limiter, 2))) - partition.now
end

-- Holds one key of a limit, or all keys if `key` is empty. A longer hold stays in force.
function limit_settings.hold(name, key, millis)
  local field = 'h' .. name .. '\31' .. key
  local instant = math.max(end_of_hold(field), partition.after(millis))
  redis.call('HSET', keys.limits, field, partition.integer(instant))
  expire_at(field, instant)
end

function limit_settings.end_hold(name, key)
  redis.call('HDEL', keys.limits, 'h' .. name .. '\31' .. key)
end

return limit_settings
