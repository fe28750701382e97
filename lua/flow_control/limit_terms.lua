-- The limits that a job carries, from the option `limits`. They follow the rate key in the job's
-- line of keys, as "\29<limiter>\29<limiter>...\28<terms>;<terms>;...".
-- A limiter is one limit for one key, and is named "<kind><the limit's name>\31<key>". Its kind is
-- "c" for a concurrency limit, whose terms are the number of permits, or "r" for a rate, whose
-- terms are "<microseconds for each unit of cost> <burst> <the job's cost>".
-- transit_redis/core/limits.py writes this format.

local limit_terms = { CONCURRENCY = 'c', RATE = 'r' }

-- The kind of the limiter that stands for the option `rate`, in a job that has `limits` too.
limit_terms.RATE_OPTION = 'o'

local parsed = {}

local function parse(spec)
  local limits, next_terms = {}, string.gmatch(spec.limit_terms, '([^ ;]+) ?([^ ;]*) ?([^;]*);')
  for limiter, kind, name in string.gmatch(spec.limiters, '\29((%l)([^\31]*)[^\29]*)') do
    local value, burst, cost = next_terms()
    limits[#limits + 1] = {
      limiter = limiter, kind = kind, name = name, value = tonumber(value) or 1,
      burst = tonumber(burst) or 1, cost = tonumber(cost) or 1,
    }
  end
  if spec.interval then
    local kind = limit_terms.RATE_OPTION
    limits[#limits + 1] = {
      limiter = kind .. spec.rate_key, kind = kind, name = '', value = spec.interval, burst = 1,
      cost = 1,
    }
  end
  return limits
end

-- Returns a job's limits. A job that `resumes` a suspended attempt is under no rate.
function limit_terms.of(spec, resumes)
  parsed[spec] = parsed[spec] or parse(spec)
  if not resumes then
    return parsed[spec]
  end
  local limits = {}
  for _, limit in ipairs(parsed[spec]) do
    limits[#limits + 1] = limit.kind == limit_terms.CONCURRENCY and limit or nil
  end
  return limits
end

function limit_terms.is_concurrency(limiter)
  return string.sub(limiter, 1, 1) == limit_terms.CONCURRENCY
end

-- Returns what the names of all a limit's limiters start with.
function limit_terms.prefix(kind, name)
  return kind .. name .. '\31'
end

return limit_terms
