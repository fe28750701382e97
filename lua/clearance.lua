-- Whether the caller may make an output. It is asked once, by the step that makes it, so nothing
-- that has been admitted is lost to a later revoke.
local fields = require('fields')
local followers = require('followers')
local inputs = require('inputs')
local mail = require('mail')
local partition = require('partition')
local post = require('post')
local processes = require('processes')
local resources = require('resources')
local undelivered = require('undelivered')

local clearance = {}

local DENIED = 'denied \n'

local function queue_of(output)
  return 'queue:' .. string.match(output.location, '^%.%d+%.(.*)$')
end

-- For each kind of output that needs a grant: the right and the scope that the caller lacks.
local LACKS = {}

function LACKS.input(output)
  local scope = 'process:' .. output.destination
  return not partition.may('send', scope) and 'send ' .. scope
end
LACKS.arm = LACKS.input

function LACKS.cancel(output)
  return not partition.may('send', queue_of(output)) and 'send ' .. queue_of(output)
end

function LACKS.spawn(output)
  local birth = string.match(output.body, '^[^\n]*')
  for _, declared in ipairs(resources.written_at(birth)) do
    if not partition.may('write', 'resource:' .. declared.name) then
      return 'write resource:' .. declared.name
    end
  end
  return LACKS.cancel(output)
end

function LACKS.job(output)
  local read = fields.reader(output.body)
  local _, _, after = read(), read(), read()
  local unreadable = inputs.unreadable(after)
  return LACKS.cancel(output) or (unreadable and 'read ' .. unreadable)
end

-- The name of a child that was denied.
function LACKS.bind(output)
  return not processes.get(string.match(output.body, '^[^.]*')) and 'its child'
end

function clearance.lacking(output)
  return LACKS[output.kind] and LACKS[output.kind](output)
end

-- Records it, and tells whoever waits for it.
function clearance.deny(output)
  if output.kind == 'arm' then
    output = post.parse(output.body)
  end
  local what = 'a ' .. output.kind
  if output.kind == 'input' then
    what = mail.method(output.body)
    mail.answer(output.destination, output.body, DENIED)
  elseif output.kind == 'job' then
    local read = fields.reader(output.body)
    local header, _, _ = read(), read(), read()
    what = string.match(header, '^[^\t]*')
    for follower in read do
      followers.send(output.destination, follower, DENIED)
    end
  end
  undelivered(output, 'denied', what)
end

return clearance
