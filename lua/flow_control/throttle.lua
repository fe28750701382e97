-- What a claim asks of a job that has a `rate` or `limits`. A job with only a rate takes a shorter
-- way, on which a claim can decide for many such jobs at once.
local indexes = require('queue/indexes')
local limits = require('flow_control/limits')
local rate_limit = require('flow_control/rate_limit')

local throttle = {}

-- Whether a job's start has yet to be counted. To go on with a suspended attempt counts towards no
-- rate. A job that waits to be run in a batch, or alone with its permits, has been counted already.
function throttle.applies(entry, spec)
  if spec.has_limits then
    return not indexes.keeps_permits(entry.place)
  end
  return spec.interval and entry.began_at == 0 and not indexes.waits_for('batch', entry.place)
end

-- Whether a job to which throttle.applies may start now.
function throttle.allows(id, entry, spec)
  if spec.has_limits then
    return limits.allow(id, entry, spec)
  end
  return indexes.is_suspect(entry) or rate_limit.allows(spec)
end

-- Counts the start of a job that has been allowed, and of `count` - 1 like it if it has no
-- `limits`.
function throttle.spend(id, entry, spec, count)
  if spec.has_limits then
    limits.take(id, entry, spec)
  else
    rate_limit.spend(spec, count)
  end
end

-- Sets when a wait list is next looked at, after a claim has been through it.
function throttle.reschedule(wait_list)
  local is_empty = not indexes.wait_list_front(wait_list, 1)[1]
  if indexes.is_for_limits(wait_list) then
    limits.reschedule(wait_list, is_empty)
  else
    rate_limit.reschedule(wait_list, is_empty)
  end
end

return throttle
