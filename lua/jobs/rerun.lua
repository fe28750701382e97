-- Starts a new run of a failed, lost or cancelled job. The old outcome is archived.
local arrivals = require('workflows/arrivals')
local attempts = require('queue/attempts')
local by_name = require('jobs/by_name')
local concurrency = require('flow_control/concurrency')
local dependants = require('workflows/dependants')
local dependencies = require('workflows/dependencies')
local entries = require('queue/entries')
local finished_jobs = require('jobs/finished_jobs')
local following = require('workflows/following')
local indexes = require('queue/indexes')
local journal_rules = require('steps/journal_rules')
local lifecycle = require('lifecycle')
local partition = require('base/partition')
local records = require('queue/records')
local retention = require('jobs/retention')
local unique = require('flow_control/unique')
local unique_owner = require('flow_control/unique_owner')
local wakeup = require('queue/wakeup')

-- Has a job ask again for the results that were not successes, since those dependencies may have
-- been retried too. Outside a bulk retry, a job that allows failures keeps the ones that it has.
local function ask_for_results(id, spec, run, is_bulk)
  dependencies.end_patience(id)
  dependencies.ask_again(id, spec, run, is_bulk or not spec.allow_failed)
  if is_bulk and not dependencies.are_complete(id, spec) then
    dependencies.start_patience(id)
  end
end

-- A bulk retry meets a workflow's jobs in any order. So with `is_bulk`, the job waits a while for
-- its failed dependencies to be retried, and its success resumes the dependants that it has failed.
-- Returns "done", "missing", "unfinished", "succeeded", "malformed" for an entry of a mailbox
-- stream that never became a job, or "taken" if another unfinished job has the job's unique key. In
-- a bulk retry, the job's dependants then get that other job's outcome.
-- The optional `phase` is that of the new run.
return function(id, is_bulk, phase)
  local record, entry = finished_jobs.read(id)
  -- The new run is due from now. Otherwise its wait would be counted from the first enqueue.
  local due_now, run = lifecycle.on_rerun(entry.state, partition.now), entry.run + 1
  if not entries.is_readable_job(record, entry, partition.now) then
    return 'missing'
  elseif not due_now then
    return 'unfinished'
  elseif entry.status == 'succeeded' then
    return 'succeeded'
  elseif entry.cause == 'malformed' then
    return 'malformed'
  end

  local spec = records.spec(record)
  local place, ticket
  if arrivals.is_expected(id) then
    place, ticket = arrivals.PLACE, ''
  elseif not spec.flow_control then
    place, ticket = indexes.choose(due_now, spec, 0, '')
  else
    -- A debounced job does not take its unique key back: later enqueues must not update this run.
    if not spec.debounced then
      local owner = unique_owner(spec)
      if owner then
        if is_bulk and dependants.exist(id) then
          following.add_later(owner, dependants.make('substitute', partition.id(id), '', entry.run))
        end
        return 'taken'
      end
      unique.take(id, spec)
    end
    if spec.dependency_count > 0 then
      ask_for_results(id, spec, run, is_bulk)
    end
    place, ticket = concurrency.choose(id, due_now, spec, 0, run)
  end
  local next_run = entries.change(entries.NEW, {
    state = due_now, generation = entry.generation, run = run, place = place, ticket = ticket,
    phase = phase or journal_rules.on_rerun(entry.phase),
  })
  attempts.add(id, redis.call('HGET', keys.states, id))
  retention.leave(id)
  redis.call('HSET', keys.states, id, next_run.text)
  indexes.enter({ id }, next_run)
  redis.call('HINCRBY', keys.counters, 'reruns', 1)
  if spec.is_by_name then
    by_name.index(spec.task, { id })
  end
  -- The old outcome may still be on its way to a dependant, and must not fail it for good.
  dependants.resume_with(id, is_bulk and 0 or partition.now)
  wakeup.wake(keys.wake)
  return 'done'
end
