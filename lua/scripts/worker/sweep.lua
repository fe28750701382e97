-- flags: allow-oom
-- Removes a bounded number of a queue's expired jobs, and of the partition's expired cached
-- replies, answered calls and rate keys. It also checks for evicted keys, and samples the queue's
-- totals, frees the key slots of lapsed leases, and expires parked jobs. With no queue, it sweeps
-- only the partition.
-- The rest of ARGV is the tasks of the queue's routes: see upkeep/activity.lua.
--   args.shed  1 if Redis has refused a write: see jobs/early_eviction.lua
-- Returns 1 if more may be due, or else 0.
local activity = require('upkeep/activity')
local backpressure = require('outbox/backpressure')
local clock_correction = require('lease/clock_correction')
local clock_steps = require('base/clock_steps')
local early_eviction = require('jobs/early_eviction')
local enter = require('access/enter')
local entries = require('queue/entries')
local expire_parked = require('jobs/expire_parked')
local limit_waiters = require('flow_control/limit_waiters')
local lost_holds = require('flow_control/lost_holds')
local lost_permits = require('flow_control/lost_permits')
local oldest_due = require('metrics/oldest_due')
local outage_grace = require('lease/outage_grace')
local partition = require('base/partition')
local parts = require('steps/parts')
local rate_limit = require('flow_control/rate_limit')
local replies = require('processes/replies')
local reply_cache = require('requests/reply_cache')
local retention = require('jobs/retention')
local samples = require('metrics/samples')
local schedules = require('jobs/schedules')
local shared_leases = require('queue/shared_leases')
local size_checks = require('base/size_checks')
local stopping = require('flow_control/stopping')
local stored_schedules = require('jobs/stored_schedules')
local timers = require('processes/timers')

local LIMIT = 1000
local SHARED_LEASES_CHECKED = 10
local LIMITS_CHECKED = 50

local refusal = enter(args.queue == '' and 'member' or 'serve')
if refusal then
  return refusal
end

-- Claims free these key slots too, but nobody may claim from this queue again.
local function free_lapsed_slots()
  if redis.call('EXISTS', keys.stopping) == 0 then
    return false
  end
  outage_grace.note_worker()
  return not outage_grace.next_check() and stopping.reap()
end

-- If Redis has evicted the index of leases, no claim would find that a shared lease has lapsed.
local function reindex_shared_leases()
  for _, lease in ipairs(shared_leases.oldest(SHARED_LEASES_CHECKED)) do
    local expiry = entries.of_lease(lease).state.expiry
    redis.call('ZADD', keys.leases, 'NX', partition.integer(expiry), lease.name)
  end
end

size_checks.audit()
reindex_shared_leases()
clock_steps.detect()
timers.publish_next()
samples.take()
oldest_due.note()

local more_jobs = retention.sweep(partition.now, LIMIT)
  or (args.shed == '1' and early_eviction(LIMIT))
local more_lost = lost_holds.sweep()
local more_limits = lost_permits(LIMITS_CHECKED) or limit_waiters.sweep(LIMITS_CHECKED)
local more_lapsed = free_lapsed_slots()
local more_parked = expire_parked()
local more_corrections = args.queue ~= '' and clock_correction.sweep()
local more_parts = parts.sweep()
activity.review({ unpack(ARGV, args.rest) }, more_corrections or more_parts or more_limits)

local more_cached = reply_cache.sweep(LIMIT) == LIMIT
local more_calls = replies.sweep(partition.now, LIMIT) == LIMIT
local more_schedules = schedules.sweep(LIMIT) == LIMIT or stored_schedules.sweep()
local more_holds = backpressure.sweep()
local more_rates = rate_limit.sweep(LIMIT) == LIMIT
return (more_lost or more_jobs or more_cached or more_calls or more_rates or more_parts
  or more_holds or more_schedules or more_corrections or more_lapsed or more_parked
  or more_limits) and 1 or 0
