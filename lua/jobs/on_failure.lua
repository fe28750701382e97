-- The option `on_failure`: the job that is admitted when another ends as failed or lost.
-- The extras in the other job's header have "on_failure":[<queue>,<header>], for the new job.
-- The new job's payload is "\193" and netstrings: the other job's id, task, status, cause, report
-- and payload. transit_redis/core/failure_payloads.py reads that.
local attempts = require('queue/attempts')
local caller = require('access/caller')
local netstring = require('base/netstring')
local outbox = require('outbox/outbox')
local partition = require('base/partition')
local records = require('queue/records')

local on_failure = {}

local ID_LENGTH = 24
local MARK = '\193'

local handlers = {}

-- Returns {queue, header} of the job that a header asks for, or false.
local function handler_in(header)
  if handlers[header] == nil then
    local extras = string.find(header, '"on_failure":[', 1, true)
      and string.match(header, '[^\t]*$')
    local is_json, options = pcall(cjson.decode, extras or '{}')
    local handler = is_json and type(options) == 'table' and options.on_failure
    -- An error here would fail the whole call that settles the job, each time it is tried.
    handlers[header] = type(handler) == 'table' and type(handler[1]) == 'string'
      and type(handler[2]) == 'string' and handler
  end
  return handlers[header]
end

function on_failure.is_asked_for(record)
  return handler_in(records.header(record))
end

-- Returns a queue's scope if a header would have a job enqueued there, and the caller may not do
-- so.
function on_failure.denied_scope(header)
  local handler = partition.principal and handler_in(header)
  if handler then
    local scope = 'queue:' .. handler[1]
    return not caller.may('send', scope) and scope or on_failure.denied_scope(handler[2])
  end
end

-- Returns a refusal if on_failure.denied_scope finds a scope, or else nil.
function on_failure.check(header)
  local scope = on_failure.denied_scope(header)
  return scope and caller.check('send', scope) or nil
end

-- Whether a failed job was enqueued by `on_failure` for the task `handler`, or reports on such a
-- job. Tasks that named each other would otherwise report their own failures without end.
local function has_come_from(handler, task, payload)
  while string.sub(payload or '', 1, 1) == MARK do
    if task == handler then
      return true
    end
    local fields = netstring.split(string.sub(payload, 2))
    task, payload = fields[2], fields[6]
  end
  return false
end

-- Sends the job that a failed or lost job asks for, if it does. `entry` is its settled state.
function on_failure.send(id, entry, record, report)
  local handler = handler_in(records.header(record))
  -- An operator who records an error knows of it, and the job has been reported as lost already.
  if not handler or entry.cause == 'resolved' then
    return
  end
  local task = records.task(record)
  local arguments = records.inline_payload(records.with_payload(id, record))
  if not has_come_from(records.task(handler[2]), task, arguments) then
    local failed = partition.id(id)
    local own = string.sub(redis.sha1hex(failed .. ' failed ' .. entry.run), 1, ID_LENGTH)
    report = entry.cause == 'expired' and attempts.last_report(id) or report
    local payload =
      MARK .. netstring.join({ failed, task, entry.status, entry.cause, report, arguments })
    outbox.send(outbox.output('job', own .. '.' .. args.partition .. '.' .. handler[1], '', failed,
      '', netstring.join({ handler[2], payload, '' })))
  end
end

-- Calls on_failure.send for jobs that have just been settled with the same state.
function on_failure.send_all(ids, entry, reports)
  for i, record in ipairs(redis.call('HMGET', keys.pacts, unpack(ids))) do
    on_failure.send(ids[i], entry, record or '', reports[i] or '')
  end
end

return on_failure
