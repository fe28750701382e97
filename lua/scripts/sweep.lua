-- flags: allow-oom
-- Removes a bounded number of a queue's expired jobs and of the partition's expired guards
-- and replies.
--   args.cap  how many jobs with the default keep the queue retains
-- Returns 1 if more may be due.
local calls = require('calls')
local guards = require('guards')
local partition = require('partition')
local retention = require('retention')

local LIMIT = 1000

local refusal = partition.enter()
if refusal then
  return refusal
end

local more_jobs = retention.sweep(partition.now, tonumber(args.cap), LIMIT)
local more_guards = guards.sweep(LIMIT) == LIMIT
local more_calls = calls.sweep(partition.now, LIMIT) == LIMIT
return (more_jobs or more_guards or more_calls) and 1 or 0
