-- Stores the schedule args.name for this queue, in place of any that has the name. The rest of ARGV
-- is the header and the payload of its jobs, or nothing to keep those of the stored schedule.
-- See jobs/stored_schedules.lua.
--   args.timing   when it ticks
--   args.overlap  1 if a job may be enqueued while the last one is unfinished
-- Returns "done", "missing" if this queue has no schedule whose jobs to keep, or "declared" if a
-- live worker's code has a schedule of that name.
local by_name = require('jobs/by_name')
local caller = require('access/caller')
local enter = require('access/enter')
local epochs = require('base/epochs')
local on_failure = require('jobs/on_failure')
local records = require('queue/records')
local schedule_sets = require('jobs/schedule_sets')
local schedules = require('jobs/schedules')
local stored_schedules = require('jobs/stored_schedules')

local header = ARGV[args.rest]
local refusal = enter('send') or (header and on_failure.check(header))
if refusal then
  return refusal
end

local schedule = stored_schedules.read(args.name)
local declared = not schedule and schedules.read(args.name)
refusal = schedule and caller.check('send', 'queue:' .. schedule.queue)
if refusal then
  return refusal
elseif not header and (not schedule or schedule.queue ~= args.queue) then
  return 'missing'
elseif declared and not schedule_sets.is_abandoned(declared.seen_at) then
  return 'declared'
end

epochs.count_change()
schedule = schedule or { name = args.name, owed = 0, last_tick = 0, skipped = 0 }
schedule.last_job = schedule.queue == args.queue and schedule.last_job or ''
schedule.queue, schedule.overlap = args.queue, args.overlap == '1'
if header then
  header = records.is_by_name(header) and by_name.with_sender(header) or header
  stored_schedules.set_job(args.name, header, ARGV[args.rest + 1])
end
if schedule.timing == args.timing then
  stored_schedules.write(schedule)
else
  -- A tick that is due has happened, whether or not a worker has come to it before this edit.
  schedule.owed = stored_schedules.due_tick(args.name) or schedule.owed
  schedule.timing = args.timing
  stored_schedules.restart(schedule)
end
return 'done'
