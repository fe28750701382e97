-- flags: allow-oom
-- Removes a bounded number of a queue's expired jobs and of the partition's expired guards
-- and replies. It also checks that nothing has been evicted, and samples the queue's totals.
--   args.cap   how many jobs with the default keep the queue retains
--   args.shed  1 if Redis is full: those jobs are then forgotten early, oldest first
-- Returns 1 if more may be due.
local calls = require('calls')
local guards = require('guards')
local inventory = require('inventory')
local partition = require('partition')
local retention = require('retention')
local samples = require('samples')
local throttle = require('throttle')
local timers = require('timers')

local LIMIT = 1000
local TIME_TO_READ = 10 * 1000

local refusal = partition.enter('serve')
if refusal then
  return refusal
end

inventory.audit()
timers.publish_next()
samples.take()

local early = args.shed == '1' and retention.DEFAULT_KEEP - TIME_TO_READ or 0
local more_jobs = retention.sweep(partition.now, tonumber(args.cap), LIMIT, early)
local more_guards = guards.sweep(LIMIT) == LIMIT
local more_calls = calls.sweep(partition.now, LIMIT) == LIMIT
local more_rates = throttle.sweep(LIMIT) == LIMIT
return (more_jobs or more_guards or more_calls or more_rates) and 1 or 0
