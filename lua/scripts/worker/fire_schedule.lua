-- Enqueues the job of a tick of the schedule args.name, unless that tick has fired.
--   args.about, args.timing, args.gap  see schedules.take_up
--   args.tick      the instant of the tick. args.id, args.header and the rest of ARGV are its job.
--   args.previous  the tick just before args.tick, or empty if the caller does not know it
--   args.overlap   1 if a job may be enqueued while the last one is unfinished
-- Returns {"fired", "skipped", "idle" or "replaced"; the last tick; now}.
local enter = require('access/enter')
local fired_ticks = require('jobs/fired_ticks')
local on_failure = require('jobs/on_failure')
local partition = require('base/partition')
local schedules = require('jobs/schedules')
local ticks = require('jobs/ticks')

local refusal = enter('send') or on_failure.check(args.header)
if refusal then
  return refusal
end

local now = partition.now
local schedule = schedules.take_up(args.name, args.timing, args.about, tonumber(args.gap))
if not schedule then
  return { 'replaced', now, now }
end

local outcome, tick = 'idle', tonumber(args.tick)
if tick and schedule.last_tick < tick and tick <= now then
  schedule.last_tick = tick
  if not fired_ticks.include(schedule.fired, tick) then
    fired_ticks.add(schedule.fired, tick, tonumber(args.previous))
    local has_fired =
      ticks.fire(schedule, args.overlap == '1', args.id, args.header, ARGV[args.rest])
    outcome = has_fired and 'fired' or 'skipped'
  end
end
schedules.write(args.name, schedule)
return { outcome, schedule.last_tick, now }
