-- Keeps the key slot of a job that was cancelled while a worker held it. The job ends at once, but
-- its handler takes time to stop, and the key's next job must not start before then.
-- The slot moves from the job to the job's lease, which is named "<local id> <lease token>". So the
-- slot does not depend on the job, which may be deleted or run again meanwhile. The hash `holds`
-- has the slot under that name, and the sorted set `stopping` has the name by the lease's expiry.
-- The undo steps of a cancelled job wait for its lease in the same way.
local concurrency = require('flow_control/concurrency')
local entries = require('queue/entries')
local holds = require('flow_control/holds')
local lifecycle = require('lifecycle')
local partition = require('base/partition')
local permits = require('flow_control/permits')
local size_checks = require('base/size_checks')
local suspension = require('steps/suspension')

local stopping = {}

local REAPED_PER_CALL = 50

local function name_of(id, lease_token)
  return id .. ' ' .. lease_token
end

local function free(names)
  size_checks.count('stopping', -redis.call('ZREM', keys.stopping, unpack(names)))
  concurrency.free(names)
  permits.free(names)
  for _, name in ipairs(names) do
    local id = string.match(name, '^%S+')
    local entry = entries.of(id)
    if entry.phase == 'undoing' and entry.cause == '' then
      suspension.wake(id, entry)
    end
  end
end

-- Keeps track of the lease of a held job that is being cancelled, and gives it the job's permits.
function stopping.add(id, held)
  permits.move(id, name_of(id, held.retainer))
  size_checks.count('stopping',
    redis.call('ZADD', keys.stopping, partition.integer(held.expiry), name_of(id, held.retainer)))
end

-- Moves a held job's key slot and permits, if it has any, to its lease. Call this before the job
-- ends.
function stopping.keep_slot(id, held)
  local slot = holds.slot_of(id)
  if slot then
    holds.drop_key_slots({ id })
    holds.set(name_of(id, held.retainer), slot, '')
  end
  if slot or redis.call('HEXISTS', keys.permits, id) == 1 then
    stopping.add(id, held)
  end
end

function stopping.has(name)
  return redis.call('ZSCORE', keys.stopping, name)
end

-- Acts on a lease update that was refused because its job has been cancelled. A renewal says that
-- the handler is still running, and any other update that it has stopped or never started.
-- Returns whether the lease had a key slot.
function stopping.apply(id, update)
  local name = name_of(id, update.lease_token)
  if not stopping.has(name) then
    return false
  elseif update.verb == 'heartbeat' or update.verb == 'reclaim' then
    local expiry = lifecycle.lease_expiry(partition.now, update.number)
    redis.call('ZADD', keys.stopping, partition.integer(expiry), name)
  else
    free({ name })
  end
  return true
end

-- Frees the key slots of some leases that have lapsed, as they do when a worker dies. Returns
-- whether there were any.
function stopping.reap()
  local lapsed = redis.call('ZRANGEBYSCORE', keys.stopping, '-inf',
    '(' .. partition.integer(partition.now), 'LIMIT', '0', REAPED_PER_CALL)
  if lapsed[1] then
    free(lapsed)
  end
  return lapsed[1] ~= nil
end

return stopping
