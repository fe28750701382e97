-- Jobs by name, whose callers lacked their tasks' declarations. Such a job is admitted like any
-- other, with a mark in its header. If its task turns out to declare a queue, flow control or the
-- like, a worker applies that declaration before the job can be claimed: see jobs/readmit.lua.
-- Workers find these jobs in the partition's sorted set `by_name`, whose members are
-- "<queue>\t<task>\1<time><sequence number><local id> <local id> ...". A member may outlast its
-- jobs. A job that lacks a member gets one from the first claim that meets it.
local declaration_levels = require('jobs/declaration_levels')
local netstring = require('base/netstring')
local outbox = require('outbox/outbox')
local partition = require('base/partition')
local publish = require('base/publish')
local records = require('queue/records')

local by_name = {}

local IDS_PER_MEMBER = 50
local MEMBERS_PER_SWEEP = 500
local DIGITS = 14
local LAST_SEQUENCE_NUMBER = '99999999999999'

-- Returns the header with the caller's principal as the sender, unless the header has a sender. A
-- principal's name has no character that JSON escapes.
function by_name.with_sender(header)
  if not partition.principal or by_name.sender(header) then
    return header
  end
  local before, mark = string.match(header, '^(.-\t{"by_name":{)(.*)$')
  local comma = string.find(mark, '^}') and '' or ','
  return before .. '"sender":"' .. partition.principal .. '"' .. comma .. mark
end

-- Returns the text of a `job` or a `batch` output with its sender, or nil if it is not by name.
function by_name.output_with_sender(output)
  local header = netstring.reader(output.body)()
  if records.is_by_name(header) then
    local rest = string.sub(output.body, #netstring.join({ header }) + 1)
    return outbox.output(output.kind, output.destination, output.detail, output.source, output.name,
      netstring.join({ by_name.with_sender(header) }) .. rest)
  end
end

-- Returns the principal that enqueued a job, or nil if the realm was open then.
function by_name.sender(header)
  return string.match(header, '\t{"by_name":{"sender":"([^"]+)"')
end

-- Whether a job is waiting for its declaration, which the app with the digest `code` has not tried
-- to apply. A job that has started keeps the options that it started with.
function by_name.is_waiting(record, entry, code)
  return record and records.spec(record).is_by_name and entry.attempts == 0
    and entry.state.kind ~= 'settled' and entry.phase == ''
    and not string.find(records.header(record), '"tried":%[[^%]]*"' .. code .. '"')
end

-- Whether a dependency has failed a job before any worker could apply the job's declaration.
function by_name.has_failed_unseen(record, entry)
  return record and records.spec(record).is_by_name and entry.attempts == 0
    and entry.status == 'failed' and string.find(entry.cause, '^after ')
end

local function prefix(task)
  return args.queue .. '\t' .. task .. '\1'
end

local function add(task, admitted_at, sequence_number, ids)
  local member = string.format('%s%014d%s%s', prefix(task), admitted_at, sequence_number, ids)
  return redis.call('ZADD', keys.by_name, '0', member) == 1
end

local function announce(task)
  publish.notify('by_name', args.queue .. '\t' .. task)
end

-- Lists new jobs for the workers, unless workers have said that their task declares nothing for
-- them.
function by_name.index(task, ids)
  if declaration_levels.may_apply(task) then
    for first = 1, #ids, IDS_PER_MEMBER do
      add(task, partition.now,
        string.format('%014d', redis.call('HINCRBY', keys.counters, 'tickets', '1')),
        table.concat(ids, ' ', first, math.min(first + IDS_PER_MEMBER - 1, #ids)))
    end
    announce(task)
  end
end

-- Whether a claim must stop at a job, because the caller has a declaration to apply to it first. In
-- args.catalog, the caller has a line "\n\1<task>\t<the digest of its code>" for each such task.
function by_name.holds_up_claim(id, entry, record)
  local task = records.task(record)
  local _, last = string.find(args.catalog, '\n\1' .. task .. '\t', 1, true)
  if last and by_name.is_waiting(record, entry, string.match(args.catalog, '^%x+', last + 1)) then
    -- Every claim makes the same member, and it comes after any that the job already has.
    if add(task, records.admitted_at(record), LAST_SEQUENCE_NUMBER, id) then
      announce(task)
    end
    return true
  end
end

-- Returns the first `count` members for a task of this queue.
function by_name.members(task, count)
  return redis.call('ZRANGEBYLEX', keys.by_name, '[' .. prefix(task), '(' .. prefix(task) .. '\127',
    'LIMIT', 0, count)
end

-- Returns a member's time, its sequence number and its ids.
function by_name.parse(member)
  local start, ids = string.find(member, '\1', 1, true) + 1, {}
  for id in string.gmatch(string.sub(member, start + 2 * DIGITS), '%S+') do
    ids[#ids + 1] = id
  end
  return tonumber(string.sub(member, start, start + DIGITS - 1)),
    tonumber(string.sub(member, start + DIGITS, start + 2 * DIGITS - 1)), ids
end

-- Removes those of `members` that are of this queue.
function by_name.remove(members)
  for _, member in ipairs(members) do
    if by_name.queue_of(member) == args.queue then
      redis.call('ZREM', keys.by_name, member)
    end
  end
end

local function members_of_queue(count)
  return redis.call('ZRANGEBYLEX', keys.by_name, '[' .. args.queue .. '\t',
    '(' .. args.queue .. '\n', 'LIMIT', 0, count)
end

-- Removes some members of a queue whose jobs have all ended. Returns whether more may be left.
function by_name.drop_some()
  local members = members_of_queue(MEMBERS_PER_SWEEP)
  by_name.remove(members)
  return members[MEMBERS_PER_SWEEP]
end

function by_name.queue_of(route)
  return string.match(route, '^[^\t]*')
end

-- Returns the first "<queue>\t<task>" after `route` that has any member, or nil.
function by_name.next_route(route)
  local member =
    redis.call('ZRANGEBYLEX', keys.by_name, '[' .. route .. '\2', '+', 'LIMIT', 0, 1)[1]
  return member and string.match(member, '^[^\1]*')
end

return by_name
