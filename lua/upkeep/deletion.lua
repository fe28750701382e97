-- Deletes a queue that has nothing left but finished jobs and totals.
local activity = require('upkeep/activity')
local forwarding = require('workflows/forwarding')
local mailbox_streams = require('jobs/mailbox_streams')
local marks = require('outbox/marks')
local outbox = require('outbox/outbox')
local processes = require('processes/processes')
local retention = require('jobs/retention')
local routes = require('queue/routes')
local size_checks = require('base/size_checks')
local stopping = require('flow_control/stopping')

local deletion = {}

local PROCESSES_PER_CALL = 500
local FORWARDS_PER_CALL = 100
local JOBS_PER_CALL = 1000
local END_OF_TIME = 2 ^ 52

-- Returns what the queue has that must not be deleted, as far as its own indexes tell, or nil.
function deletion.unfinished()
  if activity.has_work() then
    return 'unfinished_jobs'
  elseif redis.call('EXISTS', keys.failed) == 1 then
    return 'failed_jobs'
  elseif mailbox_streams.is_open() or redis.call('XLEN', keys.mailbox) > 0 then
    return 'mailbox'
  end
end

-- Frees some of the key slots that cancelled jobs have left with workers that died, if no job could
-- be waiting for one. Returns whether there may be more.
function deletion.free_lapsed_slots()
  return size_checks.indexed() == 0 and stopping.reap()
end

-- Each function below reads one page, and returns an obstacle or nil, and then the next cursor.

function deletion.find_process(cursor)
  local page = redis.call('HSCAN', keys.processes, cursor, 'COUNT', PROCESSES_PER_CALL)
  for i = 2, #page[2], 2 do
    if processes.queue_in(page[2][i]) == args.queue then
      return 'processes'
    end
  end
  return nil, page[1]
end

-- An id that stands for a job of another queue counts as a job of this one. If `drops`, the ids
-- whose jobs have ended are removed.
function deletion.find_forward(cursor, drops)
  local next_cursor, ids = forwarding.scan(cursor, FORWARDS_PER_CALL)
  for _, id in ipairs(ids) do
    if forwarding.is_unfinished(id) then
      return 'unfinished_jobs'
    elseif drops then
      forwarding.drop(id)
    end
  end
  return nil, next_cursor
end

-- Looks for timers, and for outputs that this partition has yet to deliver to the queue.
function deletion.find_pending()
  if redis.call('EXISTS', keys.agenda) == 1 then
    return 'timers'
  end
  for number = 0, redis.call('HGET', keys.meta, 'partitions') - 1 do
    if outbox.has('.' .. number .. '.' .. args.queue) then
      return 'outputs'
    end
  end
  return nil, '0'
end

-- Jobs are forgotten one by one, because what they share with other queues must be given up.
function deletion.forget_jobs()
  return nil, retention.sweep(END_OF_TIME, JOBS_PER_CALL) and '1' or '0'
end

-- Removes the queue's keys and its routes for `tasks`. Returns an obstacle, or nil and whether
-- there was anything to remove.
function deletion.remove(tasks)
  if redis.call('EXISTS', keys.agenda) == 1 then
    return 'timers'
  elseif redis.call('EXISTS', keys.followers, keys.workflows) > 0 then
    return 'outputs' -- Some dependants of the forgotten jobs have yet to be told.
  end
  local has_counters = redis.call('EXISTS', keys.counters) == 1
  local was_listed = size_checks.count('queues', -redis.call('ZREM', keys.queues, args.queue)) ~= 0
  local has_existed = routes.remove(tasks) or was_listed or has_counters
  if has_existed then
    marks.keep_after_deletion()
  end
  redis.call('ZREM', keys.agendas, args.queue)
  redis.call('UNLINK', keys.pacts, keys.blobs, keys.states, keys.history, keys.counters,
    keys.watchers, keys.wake, keys.ready, keys.voided, keys.slots, keys.throttled, keys.inputs,
    keys.progress, keys.recent, keys.kept, keys.notes, keys.reports, keys.task_counts, keys.samples,
    keys.wake_unreadable, keys.held_lists, keys.journals, keys.journal_parts, keys.permits,
    keys.limit_waiters, keys.blocked_lists, keys.mailbox)
  return nil, has_existed
end

return deletion
