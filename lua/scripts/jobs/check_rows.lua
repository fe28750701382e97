-- flags: allow-oom
-- Says what has become of admitted jobs whose rows are kept until they end. The rest of ARGV is the
-- local ids of jobs of this queue.
-- Returns a word for each job: "unfinished", "ended", "lost" if a flush or a rollback has undone
-- its admission, or "unknown" if it is gone and Redis may have evicted it.
local enter = require('access/enter')
local epochs = require('base/epochs')
local finished_jobs = require('jobs/finished_jobs')
local forwarding = require('workflows/forwarding')
local identifiers = require('base/identifiers')
local partition = require('base/partition')
local reply_cache = require('requests/reply_cache')
local row_records = require('requests/row_records')

local refusal = enter('member')
if refusal then
  return refusal
end
reply_cache.detect_loss()

-- A forwarded id hears of its target's end only through the outbox, so this looks at the target.
local function read(id)
  local target_id, location = identifiers.split(forwarding.target(id) or '.')
  return finished_jobs.read(location == partition.id('') and target_id or id)
end

local function fate(id)
  local record, entry = read(id)
  local admission = row_records.admission(id)
  if record or forwarding.target(id) then
    if not admission then -- Redis has evicted the row's record.
      row_records.add(id, select(2, epochs.parse(epochs.watermark())))
    end
    if record then
      return entry.state.kind == 'settled' and 'ended' or 'unfinished'
    end
    return forwarding.is_unfinished(id) and 'unfinished' or 'ended'
  elseif not admission then
    return 'lost'
  elseif epochs.may_have_evicted(admission, epochs.missing_entries()) then
    return 'unknown'
  end
  return 'ended' -- Only a job that has ended is ever forgotten.
end

local fates = {}
for i = args.rest, #ARGV do
  fates[#fates + 1] = fate(ARGV[i])
end
return fates
