-- Frees the permits that no claim of their own queue may come to free, since they could block the
-- jobs of other queues: those of jobs whose leases have lapsed, and of jobs that Redis has lost.
local entries = require('queue/entries')
local indexes = require('queue/indexes')
local lifecycle = require('lifecycle')
local outage_grace = require('lease/outage_grace')
local partition = require('base/partition')
local permits = require('flow_control/permits')
local stopping = require('flow_control/stopping')

local function is_lost(holder)
  local entry = entries.of(holder)
  if entry.state.kind == 'held' then
    return lifecycle.is_claimable(entry.state, partition.now) and not outage_grace.next_check()
  end
  return not (stopping.has(holder) or indexes.keeps_permits(entry.place))
end

-- Checks a random sample of `count` holders. Returns whether any was lost, so that more may be.
return function(count)
  local lost, sample = {}, redis.call('HRANDFIELD', keys.permits, count) or {}
  if sample[1] then
    outage_grace.note_worker()
  end
  for _, holder in ipairs(sample) do
    lost[#lost + 1] = is_lost(holder) and holder or nil
  end
  if lost[1] then
    permits.free(lost)
  end
  return lost[1] ~= nil
end
