-- The state of each limiter, which all queues share: see flow_control/limit_terms.lua.
-- The partition's hash `limits` maps a limiter's name to "<used> <used at>", and then to
-- "\t<queue>\31<permits> <due> <ticket>" for each queue that has a part in the limiter:
--   used     for a rate, how much cost had yet to be made up for at the instant `used at`
--   permits  how many permits the queue's jobs have
--   ticket   that of the queue's first waiter, if it has one: see flow_control/limit_waiters.lua
--   due      when that waiter is to try again
local limit_terms = require('flow_control/limit_terms')
local partition = require('base/partition')

local limiters = {}

local cached = {}

local function read(name)
  local text = redis.call('HGET', keys.limits, name) or '0 0'
  local used, used_at = string.match(text, '^(%S+) (%d+)')
  local own, others = { permits = 0, due = 0, ticket = '' }, {}
  for queue, permits, due, ticket in string.gmatch(text, '\t([^\31]*)\31(%d+) (%d+) (%x*)') do
    local part = { permits = tonumber(permits), due = tonumber(due), ticket = ticket }
    if queue == args.queue then
      own = part
    else
      others[queue] = part
    end
  end
  return {
    name = name, used = tonumber(used), own = own, others = others,
    used_at = math.min(tonumber(used_at), partition.now), -- The clock may have stepped back.
  }
end

-- Returns a limiter's state. `own` is this queue's part, and `others` has the rest by queue.
function limiters.get(name)
  cached[name] = cached[name] or read(name)
  return cached[name]
end

local function part_text(queue, part)
  if part.permits == 0 and part.ticket == '' then
    return ''
  end
  return string.format('\t%s\31%d %d %s', queue, part.permits, part.due, part.ticket)
end

-- Stores a limiter's state. A rate's state is kept until `needed_until` at least.
function limiters.save(limiter, needed_until)
  local parts = part_text(args.queue, limiter.own)
  for queue, part in pairs(limiter.others) do
    parts = parts .. part_text(queue, part)
  end
  if not limit_terms.is_concurrency(limiter.name) then
    local expiry = math.max(needed_until or limiter.own.due, partition.now)
    redis.call('ZADD', keys.rates, 'GT', partition.integer(expiry * 1000), limiter.name)
  elseif parts == '' then
    return redis.call('HDEL', keys.limits, limiter.name)
  end
  redis.call('HSET', keys.limits, limiter.name,
    string.format('%.17g %d', limiter.used, limiter.used_at) .. parts)
end

-- Returns how many permits are taken, in all queues.
function limiters.permits_taken(limiter)
  local total = limiter.own.permits
  for _, part in pairs(limiter.others) do
    total = total + part.permits
  end
  return total
end

return limiters
