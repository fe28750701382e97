-- Which process a resource's name belongs to. It is bound as a process's name is, after a \1.
local names = require('names')
local outbox = require('outbox')
local undelivered = require('undelivered')

local titles = {}

-- The writer's pid, and its status as names.resolve gives it.
function titles.holder(name)
  local _, pid, status = names.resolve('\1' .. name)
  return pid, status
end

-- `replaces` is the local id of a holder that the spawner found to have retired, or whose resource
-- has expired. Neither can be undone, so the finding cannot be out of date.
function titles.is_free(name, replaces)
  local holder = titles.holder(name)
  return not holder or string.match(holder, '^[^.]*') == replaces
end

-- A process that has lost a race for the name is retired, so that a resource has one writer.
function titles.take(name, pid, replaces)
  if titles.is_free(name, replaces) then
    names.bind('\1' .. name, '', pid)
  else
    undelivered({ source = pid, destination = pid }, 'taken', 'the resource ' .. name)
    outbox.send(outbox.output('retire', pid, '', '', '', ''))
  end
end

function titles.ask_for(resource, pid)
  if resource.home == args.partition then
    titles.take(resource.name, pid, resource.replaces)
  else
    local channel = '.' .. resource.home .. '.'
    outbox.send(outbox.output('entitle', channel, resource.replaces, pid, resource.name, ''))
  end
end

function titles.give_up(resource, pid)
  local channel = '.' .. resource.home .. '.'
  outbox.send(outbox.output('unbind', channel, '', pid, '\1' .. resource.name, ''))
end

return titles
