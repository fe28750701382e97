-- Row records. A row record says that the job of a row in a database's outbox table has been
-- admitted. It is the item "row:<the job's local id>" of the reply cache, and its number is that of
-- the admission. It has no time limit until the database says that the row is done with.
-- A sender may have read the row just before that, and may be stopped for any length of time. So a
-- sender fixes a horizon before it reads, and a released record outlasts every such horizon.
local partition = require('base/partition')
local reply_cache = require('requests/reply_cache')

local row_records = {}

local UNTIL_RELEASED = 2 ^ 52
-- Senders ask for 30 s. The rest allows for an error in their estimate of Redis's clock.
local FURTHEST_HORIZON = 40 * 1000
local KEPT_AFTER_RELEASE = 60 * 1000

local function name(id)
  return 'row:' .. id
end

-- Whether the records can still vouch for rows that were read under this instance id and horizon.
function row_records.cover(instance_id, horizon)
  reply_cache.detect_loss()
  return instance_id == partition.instance_id
    and partition.now <= horizon and horizon <= partition.now + FURTHEST_HORIZON
end

-- Returns the admission of a row's job, or nil if the row has no record.
function row_records.admission(id)
  return (reply_cache.head(redis.call('HGET', keys.guards, name(id))))
end

function row_records.add(id, admission)
  reply_cache.write(name(id), admission, '-', '', UNTIL_RELEASED)
end

function row_records.release(id)
  redis.call('ZADD', keys.guard_expiries, 'XX',
    partition.integer(partition.clock + KEPT_AFTER_RELEASE), name(id))
end

function row_records.remove(id)
  reply_cache.remove(name(id))
end

return row_records
