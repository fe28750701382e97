-- flags: allow-oom
-- Reads the oldest jobs by name of some tasks, for a worker to work out their options: see
-- jobs/by_name.lua. The rest of ARGV is each task, followed by 1 if its payloads are needed.
--   args.code  the digest of the caller's code
-- Returns {the members; {id, version, run, record, 1 if by_name.has_failed_unseen} for each of
-- their jobs that is waiting or has so failed}, or nil if another caller has just read the same
-- jobs.
local arrivals = require('workflows/arrivals')
local by_name = require('jobs/by_name')
local enter = require('access/enter')
local entries = require('queue/entries')
local partition = require('base/partition')
local readmit = require('jobs/readmit')
local records = require('queue/records')
local reply_cache = require('requests/reply_cache')

local JOBS_PER_CALL = 100
local BYTES_PER_CALL = 1024 * 1024
-- How long other callers leave jobs to the one that has read them. Nothing but time is lost if two
-- callers do work on the same jobs.
local RESERVED_FOR = 1000

local refusal = enter('execute')
if refusal then
  return refusal
end

-- Jobs of several tasks can share a key, so the members of all the tasks are taken in one order.
local oldest = {}
for i = args.rest, #ARGV, 2 do
  for _, member in ipairs(by_name.members(ARGV[i], JOBS_PER_CALL)) do
    local time, number, ids = by_name.parse(member)
    oldest[#oldest + 1] =
      { member = member, time = time, number = number, ids = ids, is_whole = ARGV[i + 1] == '1' }
  end
end
if not oldest[1] then
  return { {}, {} }
end
table.sort(oldest, function(first, second)
  return first.time < second.time or (first.time == second.time and first.number < second.number)
end)

local reservation, subject = 'reading:' .. args.queue, redis.sha1hex(oldest[1].member)
local reserved_at, reserved_subject = reply_cache.read(reservation)
if subject == reserved_subject and math.abs(partition.clock - reserved_at) < RESERVED_FOR then
  return false
end
reply_cache.detect_loss()
reply_cache.write(reservation, partition.clock, subject, '', RESERVED_FOR)

local members, jobs, count, bytes = {}, {}, 0, 0
for _, each in ipairs(oldest) do
  members[#members + 1], count = each.member, count + #each.ids
  entries.each(each.ids, function(id, entry, record)
    local has_failed = by_name.has_failed_unseen(record, entry)
    if has_failed
      or (by_name.is_waiting(record, entry, args.code) and not arrivals.is_expected(id)) then
      local text = each.is_whole and records.with_payload(id, record) or records.preamble(record)
      jobs[#jobs + 1] = { id, readmit.version(id, record), entry.run, text, has_failed and 1 or 0 }
      -- A job that moves takes its payload along, though the caller may not need the payload.
      bytes = bytes + #record + redis.call('HSTRLEN', keys.blobs, id)
    end
    return true
  end)
  if count >= JOBS_PER_CALL or bytes >= BYTES_PER_CALL then
    break
  end
end
return { members, jobs }
