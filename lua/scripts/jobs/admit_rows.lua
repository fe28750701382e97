-- Admits the jobs of rows of a database's outbox table, in order, unless they have been admitted
-- before: see requests/row_records.lua. The rest of ARGV has three items for each job of this
-- queue: its local id, its header and its payload.
--   args.installation, args.horizon  what the caller fixed before it read the rows
--   args.earlier                     the local ids of rows that must have been admitted already,
--                                    joined by spaces
--   args.after, args.key             as in jobs/enqueue.lua, and empty unless there is only one
--                                    job. Its local id is the holder of its pins.
-- Returns the watermark. Or it admits nothing, and returns "stale" if the rows must be read again,
-- "behind" if an earlier row has no record, or "unconverted" as jobs/enqueue.lua does.
local caller = require('access/caller')
local dependencies = require('workflows/dependencies')
local enter = require('access/enter')
local epochs = require('base/epochs')
local finished_jobs = require('jobs/finished_jobs')
local forwarding = require('workflows/forwarding')
local idempotency_records = require('jobs/idempotency_records')
local insert_controlled = require('flow_control/insert_controlled')
local on_failure = require('jobs/on_failure')
local partition = require('base/partition')
local result_requests = require('workflows/result_requests')
local row_records = require('requests/row_records')

-- Whoever clears the table repeats rows that others have sent, and needs no right to do that.
local refusal = enter('member')
if refusal then
  return refusal
elseif not row_records.cover(args.installation, tonumber(args.horizon)) then
  return 'stale'
end
for id in string.gmatch(args.earlier, '[^ ]+') do
  if not row_records.admission(id) then
    return 'behind'
  end
end

-- Jobs are stored together while they share a header and their ids ascend, since the ids order
-- jobs that enter a wait list together.
local unrecorded, groups, group = {}, {}, {}
for i = args.rest, #ARGV, 3 do
  local id, header = ARGV[i], ARGV[i + 1]
  if not row_records.admission(id) then
    unrecorded[#unrecorded + 1] = id
    -- Redis may have evicted the record, and kept the job.
    if not finished_jobs.exists(id) and not forwarding.target(id) then
      if header ~= group.header or id < group.last then
        group = { header = header, ids = {}, payloads = {} }
        groups[#groups + 1] = group
      end
      group.last = id
      table.insert(group.ids, id)
      table.insert(group.payloads, ARGV[i + 2])
    end
  end
end

local function check_rights()
  local scope = args.after ~= '' and dependencies.unreadable(args.after)
  local denied = caller.check('send') or (scope and caller.check('read', scope))
  for _, jobs in ipairs(groups) do
    denied = denied or on_failure.check(jobs.header)
  end
  return denied
end

-- Stores a group's jobs. Returns the ids of the jobs that any were merged into, by position.
local function insert(jobs)
  local existing_ids = insert_controlled(jobs.header, jobs.ids, jobs.payloads, 1, args.after)
  for i, id in ipairs(jobs.ids) do
    if existing_ids[i] then
      forwarding.merge(id, existing_ids[i])
    end
  end
  return existing_ids
end

-- Stores the only job, unless its idempotency key names another. Returns a refusal, or nil.
local function insert_once()
  local answer, expiry = idempotency_records.check()
  if answer then
    return answer
  end
  local own, first = partition.id(group.last), expiry and idempotency_records.admitted(1)[1]
  if first and first ~= own then
    forwarding.link(group.last, first)
  else
    idempotency_records.remember({ insert(group)[1] or own }, 1, expiry)
  end
end

if groups[1] then
  refusal = check_rights() or (args.key ~= '' and insert_once())
  if refusal then
    return refusal
  end
  for _, jobs in ipairs(args.key == '' and groups or {}) do
    insert(jobs)
  end
end
if args.after ~= '' then
  result_requests.unpin(ARGV[args.rest], args.after)
end

local watermark = unrecorded[1] and epochs.admit() or epochs.watermark()
local _, admission = epochs.parse(watermark)
for _, id in ipairs(unrecorded) do
  row_records.add(id, admission)
end
return watermark
