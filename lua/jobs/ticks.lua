-- Enqueues the job of a schedule's tick, for a schedule that is declared in code or stored in
-- Redis.
local entries = require('queue/entries')
local finished_jobs = require('jobs/finished_jobs')
local forwarding = require('workflows/forwarding')
local indexes = require('queue/indexes')
local insert_controlled = require('flow_control/insert_controlled')
local partition = require('base/partition')
local records = require('queue/records')

local ticks = {}

-- A job that is parked for a task that the schedule no longer has may wait for ever, so it does not
-- count as unfinished. Nor does a job that is unreadable, unless it has the arguments of this tick.
local function is_unfinished(id, header, payload)
  if forwarding.is_unfinished(id) then
    return true
  end
  local entry = entries.of(id)
  if indexes.is_unreadable(entry.place) then
    local record = redis.call('HGET', keys.pacts, id) or ''
    return records.task(record) == records.task(header)
      and string.sub(records.with_payload(id, record), -#payload) == payload
  end
  local awaited = indexes.waits_for('task', entry.place)
  return redis.call('HEXISTS', keys.pacts, id) == 1 and entry.state.kind ~= 'settled'
    and (not awaited or awaited == records.spec(header).task)
end

-- Enqueues a job, and makes it the `last_job` of `schedule`. Returns false if the tick is skipped:
-- the last job is unfinished and the jobs may not `overlap`, or another job has the unique key.
function ticks.fire(schedule, overlap, id, header, payload)
  if finished_jobs.exists(id) then
    -- This instant has come before, by a clock that was fast, and its job is still stored.
    id = string.sub(redis.sha1hex(id .. partition.integer(partition.now)), 1, #id)
  end
  local may_run = overlap or not is_unfinished(schedule.last_job, header, payload)
  if may_run and not insert_controlled(header, { id }, { payload }, 1, '')[1] then
    schedule.last_job = id
    return true
  end
  return false
end

return ticks
