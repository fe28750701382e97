-- Maps: many calls of one task, of which only a window are jobs at a time. The parent stores all
-- the calls first. Each outcome then starts the next call, so the parent sleeps until the last.
-- A map has a number. A map that is run again has a new one, and keeps the first as its `origin`.
-- These are its series in steps/parts.lua, where a label is the index of a call:
--   c<number>  the payloads of the calls that have not started
--   f<number>  the outcomes that were not successes
--   r<origin>  the successes
--   m<number>  one part: "<origin> <calls> <the stem of the jobs' ids> <location>\n<header>"
local by_name = require('jobs/by_name')
local children = require('steps/children')
local dependants = require('workflows/dependants')
local inbox = require('steps/inbox')
local netstring = require('base/netstring')
local outbox = require('outbox/outbox')
local outcomes = require('outbox/outcomes')
local partition = require('base/partition')
local parts = require('steps/parts')
local records = require('queue/records')

local maps = {}

-- Stores calls, apart from those that have succeeded in an earlier run. `text` is
-- "<number> <origin> <the first call's index> ", and then the payloads as netstrings.
function maps.add_calls(id, text)
  local number, origin, index, payloads = string.match(text, '^(%d+) (%d+) (%d+) (.*)$')
  for payload in netstring.reader(payloads) do
    local label = parts.label(index)
    if number == origin or not parts.has(id, 'r' .. origin, label) then
      parts.add(id, 'c' .. number, label, payload)
    end
    index = index + 1
  end
end

local function parse(number, text)
  local origin, count, stem, location, header =
    string.match(text, '^(%d+) (%d+) (%x+) ([^\n]*)\n(.*)$')
  return {
    number = number, origin = origin, count = tonumber(count), stem = stem, location = location,
    header = header,
  }
end

-- Returns whether there was a call to start.
local function start_next(id, map)
  local label, payload = parts.first(id, 'c' .. map.number, '')
  if label then
    parts.remove(id, 'c' .. map.number, label)
    local child = string.format('%s%06x', map.stem, label)
    local parent = dependants.make('child', partition.id(id), map.number .. ' ' .. label, child)
    children.start(id, outbox.output('job', child .. map.location, '', partition.id(id), '',
      netstring.join({ map.header, payload, '', parent })))
  end
  return label
end

local function end_if_complete(id, map)
  local failures = parts.count(id, 'f' .. map.number)
  if failures + parts.count(id, 'r' .. map.origin) == map.count then
    inbox.add_outcome(id, 'map', map.number, partition.integer(failures))
  end
end

local function split_start(text)
  return string.match(text, '^(%d+) (%d+) (.*)$')
end

-- Returns an empty `batch` output that needs the same grants as the map, given what maps.start
-- takes.
function maps.as_output(text)
  local number, _, rest = split_start(text)
  local map = parse(number, rest)
  return outbox.output('batch', map.location, '', '', '', netstring.join({ map.header }))
end

-- Starts a map whose calls are stored. `text` is "<number> <window> " and then the map's part.
function maps.start(id, text)
  local number, window, rest = split_start(text)
  local map = parse(number, rest)
  if records.is_by_name(map.header) then -- Later calls are started by other principals.
    rest = string.sub(rest, 1, -#map.header - 1) .. by_name.with_sender(map.header)
    map = parse(number, rest)
  end
  parts.add(id, 'm' .. number, parts.label(0), rest)
  end_if_complete(id, map)
  for _ = 1, tonumber(window) do
    if not start_next(id, map) then
      break
    end
  end
end

-- Takes the outcome of a call, from a `child` output whose detail is "<number> <label>".
function maps.receive(output)
  local id, number, label = output.id, string.match(output.detail, '^(%d+) (%d+)$')
  local _, text = parts.first(id, 'm' .. number, '')
  if text then
    local map = parse(number, text)
    local has_succeeded = outcomes.status(output.body) == 'succeeded'
    parts.add(id, has_succeeded and 'r' .. map.origin or 'f' .. number, label, output.body)
    if not start_next(id, map) then
      end_if_complete(id, map)
    end
  end
end

return maps
