-- flags: allow-oom
-- Writes to the journals of running jobs. A write has a position in its journal, so a repeat is
-- skipped, and the script needs no reply cache.
-- For each job, the rest of ARGV has "<id> <count> <position> <attempt>" and then <count> writes.
-- The attempt is "<run> <attempts> <claimed at>". A write starts with a letter: see APPLY.
-- Returns a list with a word for each job. A word is "done", "replaced", "gap", or
-- "denied <right> <scope>" for a child job that the caller may not enqueue. Only "done" has written
-- anything.
local children = require('steps/children')
local enter = require('access/enter')
local entries = require('queue/entries')
local epochs = require('base/epochs')
local inbox = require('steps/inbox')
local journal_rules = require('steps/journal_rules')
local journals = require('steps/journals')
local maps = require('steps/maps')
local netstring = require('base/netstring')
local outbox = require('outbox/outbox')
local output_grants = require('outbox/output_grants')
local partition = require('base/partition')
local parts = require('steps/parts')
local transition = require('queue/transition')
local watchers = require('jobs/watchers')

local refusal = enter('execute')
if refusal then
  return refusal
end

-- What each letter does with the rest of its write.
local APPLY = {}

-- Events. With "u", one of them is an undo step.
function APPLY.e(head, text)
  journals.append(head, text)
end
APPLY.u = APPLY.e

-- Events in place of all earlier ones.
function APPLY.x(head, text)
  journals.replace(head, text)
end

-- Netstrings: events, and the number of the inbox's item that they take.
function APPLY.t(head, text)
  local events, number = unpack(netstring.split(text))
  journals.append(head, events)
  inbox.take(head.id, number)
end

-- Netstrings: events, and the `job` output of the child job that they start.
function APPLY.s(head, text)
  local events, output = unpack(netstring.split(text))
  journals.append(head, events)
  children.start(head.id, output)
end

-- Calls of a map: see maps.add_calls.
function APPLY.c(head, text)
  maps.add_calls(head.id, text)
end

-- Netstrings: events, and the map that they start.
function APPLY.m(head, text)
  local events, map = unpack(netstring.split(text))
  journals.append(head, events)
  maps.start(head.id, map)
end

-- The name of a series of a map that is no longer needed.
function APPLY.d(head, text)
  parts.discard(head.id, text)
end

-- Netstrings: a number of chunks of output, and those chunks.
function APPLY.o(head, text)
  local count, chunks = unpack(netstring.split(text))
  head.chunks, head.output_bytes = head.chunks + count, head.output_bytes + #chunks
  parts.add(head.id, 'o', parts.label(head.chunks), chunks)
  watchers.notify({ head.id }, false)
end

-- Returns the grant that the caller lacks for a write, or a false value.
local function lacking(write)
  local letter = string.sub(write, 1, 1)
  if letter == 's' or letter == 'm' then
    local text = netstring.split(string.sub(write, 2))[2]
    return output_grants.lacking(outbox.parse(letter == 's' and text or maps.as_output(text)))
  end
end

-- Judges the writes from ARGV[first] to ARGV[last], and stores what they change in the job's state.
-- Returns the job's word and, if there are new writes, its head and the first of those.
local function judge(id, writer, position, first, last)
  local entry, head = entries.of(id), journals.read_head(id)
  local word, repeats = journal_rules.judge_writes(entries.attempt_of(entry), writer, entry.phase,
    head.length, position)
  first = first + repeats
  if word ~= 'done' or first > last then
    return word
  end
  local adds_undo, is_progress = false, false
  for i = first, last do
    local letter, grant = string.sub(ARGV[i], 1, 1), partition.principal and lacking(ARGV[i])
    if grant then
      return 'denied ' .. grant
    end
    -- An attempt that crashes may send the same output or the same calls each time.
    adds_undo, is_progress =
      adds_undo or letter == 'u', is_progress or (letter ~= 'o' and letter ~= 'c')
  end
  local phase, crashes =
    journal_rules.on_writes(entry.phase, adds_undo), is_progress and 0 or entry.crashes
  if phase ~= entry.phase or crashes ~= entry.crashes then
    transition.add(id, entry, entries.change(entry, { phase = phase, crashes = crashes }))
  end
  return word, head, first
end

local reply, accepted, at = {}, {}, args.rest
while ARGV[at] do
  local id, count, position, writer = string.match(ARGV[at], '^(%w+) (%d+) (%d+) (.+)$')
  local last = at + count
  local word, head, first = judge(id, writer, tonumber(position), at + 1, last)
  reply[#reply + 1], accepted[#accepted + 1] = word, head and { head, first, last }
  at = last + 1
end
if accepted[1] then
  epochs.count_change()
  transition.flush()
end
for _, each in ipairs(accepted) do
  local head = each[1]
  for i = each[2], each[3] do
    head.length = head.length + 1
    APPLY[string.sub(ARGV[i], 1, 1)](head, string.sub(ARGV[i], 2))
  end
  journals.save_head(head)
end
return reply
