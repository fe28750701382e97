-- Checks that the caller has the grants for an output. Only the call that makes the output is
-- checked, so a later revoke loses nothing that has been admitted.
local caller = require('access/caller')
local dependants = require('workflows/dependants')
local dependencies = require('workflows/dependencies')
local identifiers = require('base/identifiers')
local mailbox = require('processes/mailbox')
local netstring = require('base/netstring')
local on_failure = require('jobs/on_failure')
local outbox = require('outbox/outbox')
local outcomes = require('outbox/outcomes')
local processes = require('processes/processes')
local records = require('queue/records')
local resources = require('processes/resources')
local undelivered = require('outbox/undelivered')

local output_grants = {}

local function queue_of(output)
  return 'queue:' .. identifiers.queue(output.location)
end

-- For each kind of output that needs a grant, a function that returns the right and the scope that
-- the caller lacks.
local LACKS = {}

function LACKS.input(output)
  local scope = 'process:' .. output.destination
  return not caller.may('send', scope) and 'send ' .. scope
end
LACKS.arm = LACKS.input

function LACKS.cancel(output)
  return not caller.may('send', queue_of(output)) and 'send ' .. queue_of(output)
end

function LACKS.batch(output)
  local scope = on_failure.denied_scope(netstring.reader(output.body)())
  return LACKS.cancel(output) or (scope and 'send ' .. scope)
end

function LACKS.spawn(output)
  local spawn_spec = outbox.read_spawn(output)
  for _, declared in ipairs(resources.written_at(spawn_spec)) do
    if not caller.may('write', 'resource:' .. declared.name) then
      return 'write resource:' .. declared.name
    end
  end
  return LACKS.cancel(output)
end

function LACKS.job(output)
  local _, _, after = outbox.read_job(output)
  local unreadable = dependencies.unreadable(after)
  return LACKS.batch(output) or (unreadable and 'read ' .. unreadable)
end

-- A child process whose spawn was denied must not be given a name.
function LACKS.bind(output)
  return not processes.get(identifiers.local_id(output.body)) and 'its child'
end

-- Returns the grant that the caller lacks for a parsed output, or a false value.
function output_grants.lacking(output)
  return LACKS[output.kind] and LACKS[output.kind](output)
end

-- Records a denied output as undelivered, and tells whoever waits for its outcome.
function output_grants.deny(output)
  if output.kind == 'arm' then
    output = outbox.parse(output.body)
  end
  local what = 'a ' .. output.kind
  if output.kind == 'input' then
    what = mailbox.method(output.body)
    mailbox.answer(output.destination, output.body, outcomes.bare('denied'))
  elseif output.kind == 'job' then
    local header, _, _, each_dependant = outbox.read_job(output)
    what = records.task(header)
    for dependant in each_dependant do
      dependants.send(output.destination, dependant, outcomes.bare('denied'))
    end
  elseif output.kind == 'batch' then
    what = records.task((outbox.read_batch(output)))
  end
  undelivered.record(output, 'denied', what)
end

return output_grants
