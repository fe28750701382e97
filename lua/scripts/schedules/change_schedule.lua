-- flags: allow-oom
-- Does args.action, which is "pause", "resume" or "delete", to the stored schedule args.name.
-- Returns "done", "unchanged", "missing", or "declared" if only workers' code has such a schedule.
local caller = require('access/caller')
local enter = require('access/enter')
local epochs = require('base/epochs')
local schedules = require('jobs/schedules')
local stored_schedules = require('jobs/stored_schedules')

local refusal = enter('member')
if refusal then
  return refusal
end

local schedule = stored_schedules.read(args.name)
if not schedule then
  return schedules.read(args.name) and 'declared' or 'missing'
end
refusal = caller.check('send', 'queue:' .. schedule.queue)
if refusal then
  return refusal
end

local pauses = args.action == 'pause'
if args.action == 'delete' then
  stored_schedules.remove(args.name)
elseif schedule.is_paused == pauses then
  return 'unchanged'
else
  schedule.is_paused, schedule.owed = pauses, 0
  stored_schedules.restart(schedule)
end
epochs.count_change()
return 'done'
