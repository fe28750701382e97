-- flags: allow-oom
-- Admits the oldest entries of this queue's mailbox stream, and removes them, on the authority of
-- whoever opened the stream. It does nothing if the first of them is gone, since another call has
-- then done so. It needs no room in Redis that the entries do not free.
--   args.first, args.last  the ids of the first and the last entry
--   args.stem              20 random hex digits, from which the jobs' local ids are made
-- The rest of ARGV is groups of entries. Each is a kind, a destination, a head, and the entries'
-- ids joined by spaces. Then it has one body for each of those entries.
--   job        The destination is a location, the head is a header, and a body is a payload.
--   malformed  The same for a job that fails at once, but the destination is its report.
--   message    The destination is a pid, the head is its class, and a body is a message.
-- Returns 1 if it has admitted the entries, or else 0.
local delivery = require('outbox/delivery')
local enter = require('access/enter')
local entries = require('queue/entries')
local epochs = require('base/epochs')
local forwarding = require('workflows/forwarding')
local identifiers = require('base/identifiers')
local insert_controlled = require('flow_control/insert_controlled')
local mailbox = require('processes/mailbox')
local mailbox_streams = require('jobs/mailbox_streams')
local netstring = require('base/netstring')
local notes = require('jobs/notes')
local outbox = require('outbox/outbox')
local partition = require('base/partition')
local terminate = require('jobs/terminate')

local refusal = enter('execute')
if refusal then
  return refusal
elseif not (mailbox_streams.is_open()
  and redis.call('XRANGE', keys.mailbox, args.first, args.first)[1]) then
  return 0
end

local jobs = 0

local function new_ids(count)
  local ids = {}
  for i = 1, count do
    ids[i] = string.format('%s%04x', args.stem, jobs + i)
  end
  jobs = jobs + count
  return ids
end

local function admit_here(header, aliases, first)
  local ids = new_ids(#aliases)
  for i, existing_id in pairs(insert_controlled(header, ids, ARGV, first, '')) do
    forwarding.merge(ids[i], existing_id)
  end
  notes.give_aliases(ids, aliases)
  return ids
end

local ADMIT = {}

function ADMIT.job(location, header, aliases, first)
  if location == partition.id('') then
    return admit_here(header, aliases, first)
  end
  for i, id in ipairs(new_ids(#aliases)) do
    outbox.send(outbox.output('job', id .. location, '', '', '',
      netstring.join({ header, ARGV[first + i - 1], '' })))
    outbox.send(outbox.output('note', id .. location, '', '', '',
      netstring.join({ '', aliases[i] })))
  end
end

function ADMIT.malformed(report, header, aliases, first)
  for _, id in ipairs(admit_here(header, aliases, first)) do
    terminate.fail_waiting(id, entries.of(id), header, 'malformed', report)
  end
end

function ADMIT.message(pid, kind, aliases, first)
  for i = first, first + #aliases - 1 do
    local message = mailbox.client_message(false, ARGV[i])
    delivery.route(outbox.output('input', pid, kind, '', '', message))
  end
end

epochs.count_change()
local position = args.rest
while ARGV[position] do
  local aliases = identifiers.list(ARGV[position + 3])
  ADMIT[ARGV[position]](ARGV[position + 1], ARGV[position + 2], aliases, position + 4)
  position = position + 4 + #aliases
end
redis.call('XTRIM', keys.mailbox, 'MINID', args.last)
redis.call('XDEL', keys.mailbox, args.last)
return 1
