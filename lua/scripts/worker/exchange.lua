-- flags: allow-oom
-- Exchange: a worker's one round trip. It renews, releases and settles the leases that the caller
-- holds, and then claims more. The rest of ARGV is lease updates: see lease/apply_updates.lua.
--   args.limit, args.reap, args.sources  see claim.run. A limit of 0 claims nothing.
-- Returns {the refused ids, the claimed batches, what next_due.read gives, a task that the caller
-- has yet to look up, 1 if the caller lacked capacity for the next job, how many entries were
-- missing, the ids of each key batch joined by spaces, the ids for one call of a batch handler}.
-- The last is empty in the reply to a repeat, so each of those jobs then gets a call of its own.
local apply_updates = require('lease/apply_updates')
local claim = require('lease/claim')
local claimed = require('lease/claimed')
local claimed_results = require('workflows/claimed_results')
local counters = require('metrics/counters')
local indexes = require('queue/indexes')
local key_batches = require('flow_control/key_batches')
local next_due = require('lease/next_due')
local outage_grace = require('lease/outage_grace')
local partition = require('base/partition')
local request = require('requests/request')
local retention = require('jobs/retention')
local wakeup = require('queue/wakeup')

-- The longest that an idle runner sleeps without looking for work, in milliseconds.
local POLL_INTERVAL = 4000

-- Wakes another runner if this caller leaves work that is due now or soon.
local function wake_another(wait, wait_lists, has_news)
  local busy = not claimed.is_empty() or args.limit == '0' or claim.blocked
  local work = wait == 0 or (busy and wait > 0 and wait < POLL_INTERVAL)
  for _, wait_list in ipairs(wait_lists) do
    work = work or wait_list == 'high' or wait_list == 'low'
    if (busy or ARGV[args.rest]) and indexes.is_unreadable(wait_list) then
      -- The ordinary wake-up could go to a runner that cannot read these entries either.
      wakeup.wake(keys.wake_unreadable)
    end
  end
  if work or has_news then
    wakeup.wake(keys.wake)
  end
end

local refusal, first_reply = request.enter('serve')
if refusal then
  return refusal
end

local refused_text, all_refused
if first_reply then
  refused_text = claimed.recall(request.identity, first_reply, true)
  claim.key_batches = key_batches.describe(claimed.ids())
else
  counters.start_batch()
  local refused, has_changed, retained = {}, false, 0
  if ARGV[args.rest] then
    refused, has_changed, retained = apply_updates()
  end
  -- If every update was refused and nothing is claimed, the call writes nothing.
  all_refused = refused[1] and not has_changed and args.limit == '0'
  if not all_refused then
    outage_grace.note_worker()
  end
  if args.limit ~= '0' then
    claim.run(args.sources, tonumber(args.limit), args.reap)
  end
  if retained > 0 then
    retention.sweep(math.min(partition.now, partition.clock), retained + 50)
  end
  counters.flush()
  refused_text = table.concat(refused, ' ')
  if not all_refused then
    request.remember(claimed.to_cache(refused_text))
  end
end

local upcoming, has_news = next_due.read()
if not all_refused then
  wake_another(upcoming[1], upcoming[2], has_news)
end
local batches = claimed.batches()
if batches[1] and redis.call('EXISTS', keys.inputs) == 1 then
  claimed_results(batches)
end
return {
  refused_text, batches, upcoming, claim.unknown_task, claim.blocked and 1 or 0, claim.missing,
  claim.key_batches or {}, claimed.handler_call(),
}
