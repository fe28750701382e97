-- Forwarded ids. The id of a job that was merged into another job, or was moved to another queue,
-- is forwarded to its target: the job that stands in for it. Clients are sent on to the target. The
-- id is also a dependant of the target, and passes each outcome on to dependants of its own. It is
-- removed when the target is forgotten.
-- In the hash `workflows`, "<local id>:target" has the target's whole id.
local delivery = require('outbox/delivery')
local dependants = require('workflows/dependants')
local identifiers = require('base/identifiers')
local netstring = require('base/netstring')
local notes = require('jobs/notes')
local outbox = require('outbox/outbox')
local outcomes = require('outbox/outcomes')
local partition = require('base/partition')
local pins = require('workflows/pins')
local watchers = require('jobs/watchers')

local forwarding = {}

-- Returns the whole id of the job that stands in for a local id, or false.
function forwarding.target(id)
  return redis.call('HGET', keys.workflows, id .. ':target')
end

-- Whether an id is forwarded to a job that is not yet known to have ended.
function forwarding.is_unfinished(id)
  return forwarding.target(id) and not pins.has_outcome(partition.id(id))
end

-- Stores the forward, and returns the dependant that the target needs. The id pins itself, so that
-- it has the outcome for a dependant that comes later.
local function store(id, target)
  if redis.call('HSET', keys.workflows, id .. ':target', target) == 1 then
    pins.add(partition.id(id))
  end
  watchers.notify({ id }, true)
  return dependants.make('forward', partition.id(id), '', '0')
end

-- A job that depends on the id may be ahead of the target among the jobs of a key.
function forwarding.have_dependants_give_way(target)
  delivery.route(outbox.output('overtake', target, '', '', '', ''))
end

-- Forwards an id that has no record to an unfinished job of this partition. `is_late` says that
-- jobs which depend on the id may be older than the target.
function forwarding.merge(id, target, is_late)
  local target_id, location = identifiers.split(target)
  if is_late then
    forwarding.have_dependants_give_way(target)
  end
  pins.add(target)
  delivery.route(dependants.follow_output_for(target_id, location, store(id, target)))
  delivery.route(outbox.output('unpin', target, '', '', '', ''))
end

-- Forwards an id that has no record to a job of any partition, which may have ended.
function forwarding.link(id, target)
  local target_id, location = identifiers.split(target)
  delivery.route(dependants.follow_output_for(target_id, location, store(id, target)))
end

-- Forwards an id whose record has been removed to a new job, and sends that job on its way.
-- `job_output` is a `job` output, as for a child job. Its destination must not be the old id.
function forwarding.move(id, job_output)
  local target, is_awaited = outbox.parse(job_output).destination, dependants.may_exist(id)
  delivery.route(job_output .. netstring.join({ store(id, target) }))
  if is_awaited then
    forwarding.have_dependants_give_way(target)
  end
end

-- Removes a forwarded id whose job has ended.
function forwarding.drop(id)
  redis.call('HDEL', keys.workflows, id .. ':target')
  pins.remove(partition.id(id))
  dependants.drop({ id })
  notes.drop({ id })
end

-- Reads one page of the forwarded ids. Returns the next cursor, and the ids.
function forwarding.scan(cursor, count)
  local page = redis.call('HSCAN', keys.workflows, cursor, 'MATCH', '*:target', 'COUNT', count)
  local ids = {}
  for i = 1, #page[2], 2 do
    ids[#ids + 1] = string.sub(page[2][i], 1, -#':target' - 1)
  end
  return page[1], ids
end

-- Carries out a `forward` output, which has the target's outcome or says that the target is gone.
function forwarding.receive(output)
  local id, is_gone = output.id, outcomes.status(output.body) == 'unknown'
  if not forwarding.target(id) then
    return
  elseif not is_gone or forwarding.is_unfinished(id) then
    dependants.announce(id, output.source, output.body, dependants.resumes_after(output))
    watchers.notify({ id }, true)
  end
  if is_gone then
    forwarding.drop(id)
  end
end

return forwarding
