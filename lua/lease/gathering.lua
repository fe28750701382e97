-- Gathers the jobs of a batch handler, which takes many jobs in one call. A claim moves such a job
-- to the wait list "batch:<task>", where it has no lease. The jobs there are claimed together, for
-- one handler slot, once they are enough or have waited long enough. The sorted set `throttled`
-- has that instant.
local entries = require('queue/entries')
local indexes = require('queue/indexes')
local partition = require('base/partition')
local records = require('queue/records')
local transition = require('queue/transition')

local gathering = {}

-- The batches that this call has added jobs to, in order and by task.
local batches, by_task = {}, {}
local last_id, last_entry, last_priority, last_gathered

-- Whether a job is to join a batch. A job that has crashed, or that is at its last attempt after a
-- failure, runs alone. A crash or a timeout ends a whole batch, and may be another job's doing.
function gathering.wants(entry, known)
  return not indexes.waits_for('batch', entry.place) and not indexes.keeps_permits(entry.place)
    and entry.crashes == 0 and (entry.failures == 0 or entry.failures < known.batch.retries)
end

local function batch_of(task, known)
  if not by_task[task] then
    local wait_list = indexes.wait_list_for('batch', task)
    by_task[task] = {
      wait_list = wait_list, due = math.huge,
      room = known.batch.size - indexes.wait_list_length(wait_list),
    }
    batches[#batches + 1] = by_task[task]
    redis.call('ZADD', keys.throttled, 'NX', partition.integer(partition.now + known.batch.wait),
      wait_list)
  end
  return by_task[task]
end

function gathering.has_room(spec, known)
  return batch_of(spec.task, known).room > 0
end

-- Adds a job to its task's batch. Neighbours share a version, while their ids keep them in order.
function gathering.add(id, entry, record, spec, known)
  local batch = batch_of(spec.task, known)
  if entry ~= last_entry or spec.priority ~= last_priority or id < last_id
    or last_gathered.place ~= batch.wait_list then
    last_entry, last_priority = entry, spec.priority
    last_gathered = entries.change(entry,
      { place = batch.wait_list, ticket = indexes.new_ticket(spec.priority) })
  end
  last_id, batch.room = id, batch.room - 1
  local due_since = entry.state.reclaimable_at or records.admitted_at(record)
  batch.due = math.min(batch.due, due_since + known.batch.wait)
  transition.add(id, entry, last_gathered)
end

-- Returns how many more jobs the batches that this call has added to have room for.
function gathering.room()
  local room = 0
  for _, batch in ipairs(batches) do
    room = math.max(room, batch.room)
  end
  return room
end

-- Tells this module that a wait list has been claimed from.
function gathering.note_claim(wait_list)
  local batch = by_task[indexes.waits_for('batch', wait_list)]
  if batch then
    batch.is_claimed = true
  end
  if indexes.wait_list_length(wait_list) == 0 then
    redis.call('ZREM', keys.throttled, wait_list)
  end
end

-- Ends a claim's gathering, and returns the wait list of a batch that is to run now, or nil. The
-- time that jobs spent in the queue counts towards their wait only if the queue `is_exhausted`.
-- Otherwise, after a backlog had made them all late, each would be a batch by itself.
function gathering.conclude(is_exhausted)
  local due_now
  for _, batch in ipairs(batches) do
    local due = batch.room <= 0 and partition.now or is_exhausted and batch.due
    if due and due ~= math.huge and not batch.is_claimed then
      redis.call('ZADD', keys.throttled, 'LT', partition.integer(math.max(due, partition.now)),
        batch.wait_list)
      due_now = due_now or (due <= partition.now and batch.wait_list)
    end
  end
  return due_now
end

return gathering
