-- flags: allow-oom
-- Says what has become of admitted jobs whose rows are kept until they end. The rest of ARGV is the
-- local ids of jobs of this queue.
-- Returns a word for each job: "unfinished", "ended", "lost" if a flush or a rollback has undone
-- its admission, or "unknown" if it is gone and Redis may have evicted it.
local enter = require('access/enter')
local epochs = require('base/epochs')
local finished_jobs = require('jobs/finished_jobs')
local forwarding = require('workflows/forwarding')
local reply_cache = require('requests/reply_cache')
local row_records = require('requests/row_records')

local refusal = enter('member')
if refusal then
  return refusal
end
reply_cache.detect_loss()

local function fate(id)
  local record, entry = finished_jobs.read(id)
  local admission = row_records.admission(id)
  if record or forwarding.target(id) then
    if not admission then -- Redis has evicted the row's record.
      row_records.add(id, select(2, epochs.parse(epochs.watermark())))
    end
    local is_unfinished = record and entry.state.kind ~= 'settled' or forwarding.is_unfinished(id)
    return is_unfinished and 'unfinished' or 'ended'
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
