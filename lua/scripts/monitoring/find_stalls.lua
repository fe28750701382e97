-- flags: no-writes
-- Looks for work in a queue that is not moving. The check does not ask for a cause, only whether
-- anything is left that would move the work on. It looks at a bounded sample of the wait lists.
-- Returns {for how many milliseconds the oldest due work has stayed the same, its name, its place,
-- how many unfinished entries are in no index, {wait list, its first entry, how long that has
-- waited} for each wait list that nothing will advance, how many entries wait for other jobs or for
-- a key, how many cancelled jobs still have a key slot, how many entries are held back by
-- the outbox, a few of their wait lists}.
local enter = require('access/enter')
local holds = require('flow_control/holds')
local indexes = require('queue/indexes')
local oldest_due = require('metrics/oldest_due')
local partition = require('base/partition')
local records = require('queue/records')
local size_checks = require('base/size_checks')

local WAIT_LISTS_SAMPLED = 25
local HOLDS_READ = 1000
-- A rate's wait list may be looked at this much later than one interval from now.
local RATE_MARGIN = 60 * 1000

local refusal = enter('read')
if refusal then
  return refusal
end

local abandoned = {}

-- Notes each of these wait lists, unless will_advance(wait list, its first id) is true.
local function check(wait_lists, will_advance)
  for _, wait_list in ipairs(wait_lists) do
    local first = oldest_due.of_entry(indexes.wait_list_front(wait_list, 1)[1], wait_list)
    if first and not will_advance(wait_list, first.name) then
      abandoned[#abandoned + 1] = { wait_list, first.name, partition.now - first.since }
    end
  end
end

local of_keys = indexes.sample_gated('key', WAIT_LISTS_SAMPLED)
local held_keys = of_keys[1] and holds.held_keys(HOLDS_READ)
check(of_keys, function(wait_list)
  local key = indexes.waits_for('key', wait_list)
  if held_keys then
    return held_keys[key]
  end
  return redis.call('HEXISTS', keys.slots, key) == 1
end)

check(indexes.sample_gated('rate', WAIT_LISTS_SAMPLED), function(wait_list, id)
  local interval = records.spec(redis.call('HGET', keys.pacts, id)).interval or 0
  local visit = tonumber(redis.call('ZSCORE', keys.throttled, wait_list) or '')
  -- A limit can be held for any time, and a costly job makes the next one wait long.
  return visit and (indexes.is_for_limits(wait_list)
    or visit <= partition.now + interval / 1000 + RATE_MARGIN)
end)

local oldest = oldest_due.find(indexes.wait_lists())
return {
  oldest_due.unchanged_for(oldest), oldest.name, oldest.place, size_checks.unindexed(), abandoned,
  redis.call('ZLEXCOUNT', keys.gated, '[inputs', '(key;'), redis.call('ZCARD', keys.stopping),
  redis.call('ZLEXCOUNT', keys.gated, '[outbox:', '(outbox;'), indexes.gated_lists('outbox', 3),
}
