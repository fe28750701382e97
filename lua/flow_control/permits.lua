-- The permits of concurrency limits. A job has one permit of each such limit while it is held, or
-- waits only for a runner to run it alone or in a batch. The queue's hash `permits` maps the job's
-- local id to its limiters, each followed by a tab.
-- The lease of a cancelled job can have permits too: see flow_control/stopping.lua.
local limit_waiters = require('flow_control/limit_waiters')
local limiters = require('flow_control/limiters')

local permits = {}

-- Returns a limiter's state. If Redis has evicted this queue's permits, they are no longer counted.
function permits.limiter(name)
  local limiter = limiters.get(name)
  if limiter.own.permits > 0 and redis.call('EXISTS', keys.permits) == 0 then
    limiter.own.permits = 0
  end
  return limiter
end

function permits.take(id, names)
  redis.call('HSET', keys.permits, id, table.concat(names, '\t') .. '\t')
  for _, name in ipairs(names) do
    local limiter = limiters.get(name)
    limiter.own.permits = limiter.own.permits + 1
    limiters.save(limiter)
  end
end

-- Gives a job's permits to another holder, if the job has any.
function permits.move(id, holder)
  local names = redis.call('HGET', keys.permits, id)
  if names then
    redis.call('HSET', keys.permits, holder, names)
    redis.call('HDEL', keys.permits, id)
  end
end

-- Frees any permits that these holders have.
function permits.free(holders)
  local freed, is_listed = {}, {}
  for _, names in ipairs(redis.call('HMGET', keys.permits, unpack(holders))) do
    for name in string.gmatch(names or '', '[^\t]+') do
      local limiter = limiters.get(name)
      limiter.own.permits = math.max(limiter.own.permits - 1, 0)
      freed[#freed + 1], is_listed[name] = not is_listed[name] and limiter or nil, true
    end
  end
  redis.call('HDEL', keys.permits, unpack(holders))
  for _, limiter in ipairs(freed) do
    limit_waiters.call_first(limiter)
  end
end

return permits
