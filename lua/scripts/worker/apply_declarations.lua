-- flags: allow-oom
-- Applies their tasks' declarations to the jobs that `read_by_name` gave. A job that has changed or
-- ended since is left alone, so the call is safe to repeat.
--   args.code     the digest of the caller's code
--   args.members  how many members of the index come first in the rest of ARGV
-- Six fields follow for each job: its id, its version, an action, and then by the action:
--   keep     the new header, and two empty fields
--   readmit  the new header and the line of keys, the new location, and a further queue on which
--            the job's sender needs `send`, or nothing
--   fail     the header with any declared `on_failure`, the report, and an empty field
--   report   the same header, for a job that has failed already, and two empty fields
local by_name = require('jobs/by_name')
local caller = require('access/caller')
local enter = require('access/enter')
local entries = require('queue/entries')
local grants = require('access/grants')
local identifiers = require('base/identifiers')
local finished_jobs = require('jobs/finished_jobs')
local on_failure = require('jobs/on_failure')
local partition = require('base/partition')
local readmit = require('jobs/readmit')
local records = require('queue/records')
local terminate = require('jobs/terminate')

local refusal = enter('execute')
if refusal then
  return refusal
end

-- Returns the scope of a queue if the job's sender may not send there. A job goes to another queue
-- on the authority of its sender, and not on that of the worker.
local function denied_scope(record, queue)
  if partition.principal and queue ~= '' and queue ~= args.queue then
    local sender, scope = by_name.sender(records.header(record)), 'queue:' .. queue
    local may = sender and grants.allows(sender, 'send', scope)
      or (not sender and caller.may('send', scope))
    return not may and scope
  end
end

local function replace_header(id, record, header)
  if records.task(header) == records.task(record) then
    record = header .. string.sub(record, #records.header(record) + 1)
    redis.call('HSET', keys.pacts, id, record)
  end
  return record
end

-- Sends the job that the task's `on_failure` asks for, unless the caller's own option has done so.
local function report(id, entry, record, header)
  if not on_failure.is_asked_for(record) then
    local _, _, read_report = finished_jobs.read(id)
    on_failure.send(id, entry, replace_header(id, record, header), read_report() or '')
  end
end

local function apply(id, entry, record, action, text, location, further_queue)
  if action == 'fail' then
    return terminate.fail_waiting(id, entry, replace_header(id, record, text), 'error', location)
  elseif records.task(text) ~= records.task(record) then
    return -- The sender's authority covers only the task that the sender named.
  elseif action == 'keep' then
    return replace_header(id, record, text)
  end
  local scope = denied_scope(record, identifiers.queue(location))
    or denied_scope(record, further_queue)
  if scope then
    terminate.fail_waiting(id, entry, record, 'sender_denied send ' .. scope)
  else
    readmit.run(id, entry, record, text, location)
  end
end

local first_job = args.rest + args.members
by_name.remove({ unpack(ARGV, args.rest, first_job - 1) })
for i = first_job, #ARGV, 6 do
  local id = ARGV[i]
  local record, entry = redis.call('HGET', keys.pacts, id), entries.of(id)
  if ARGV[i + 2] == 'report' then
    if by_name.has_failed_unseen(record, entry) then
      report(id, entry, record, ARGV[i + 3])
    end
  elseif by_name.has_failed_unseen(record, entry) then
    by_name.index(records.task(record), { id }) -- It has failed since it was read.
  elseif by_name.is_waiting(record, entry, args.code)
    and readmit.version(id, record) == ARGV[i + 1] then
    apply(id, entry, record, unpack(ARGV, i + 2, i + 5))
  end
end
return 1
