-- flags: allow-oom
-- One round trip for a holder: heartbeat, release and settle what it has, then claim more.
-- The rest of ARGV is its orders: see orders.lua.
--   args.limit, args.reap, args.sources  see claim.run; a limit of 0 claims nothing
--   args.cap                             how many jobs with the default keep the queue retains
-- Returns {refused ids, holdings, outlook, a task the caller has not met, blocked, missing}.
local claim = require('claim')
local holdings = require('holdings')
local notices = require('notices')
local orders = require('orders')
local outlook = require('outlook')
local partition = require('partition')
local request = require('request')
local retention = require('retention')
local silence = require('silence')
local tally = require('tally')

-- As far ahead as an idle runner may sleep without looking.
local POLL_INTERVAL = 4000

-- Passes the wake-up on if there is work that this caller is leaving, now or soon.
local function wake_another(wait, lines, has_news)
  local busy = #holdings.ids > 0 or args.limit == '0' or claim.blocked
  local work = wait == 0 or (busy and wait > 0 and wait < POLL_INTERVAL)
  for _, line in ipairs(lines) do
    work = work or line == 'high' or line == 'low'
  end
  if work or has_news then
    notices.wake(keys.wake)
  end
end

local refusal, first_reply = request.enter('serve')
if refusal then
  return refusal
end

local refused_text, is_void
if first_reply then
  local claimed_text
  refused_text, claimed_text = string.match(first_reply, '^(.*)|(.*)$')
  holdings.recall(request.identity, claimed_text, true)
else
  tally.gather()
  local refused, total, retained = {}, 0, 0
  if ARGV[args.rest] then
    refused, total, retained = orders()
  end
  -- Nothing has changed, and nothing will be written.
  is_void = total > 0 and #refused == total and args.limit == '0'
  if not is_void then
    silence.note_worker()
  end
  if args.limit ~= '0' then
    claim.run(args.sources, tonumber(args.limit), args.reap)
  end
  if retained > 0 then
    retention.sweep(math.min(partition.now, partition.clock), tonumber(args.cap), retained + 50)
  end
  tally.post()
  refused_text = table.concat(refused, ' ')
  if not is_void then
    request.remember(refused_text .. '|' .. table.concat(holdings.ids, ' '))
  end
end

local future, has_news = outlook.read()
if not is_void then
  wake_another(future[1], future[2], has_news)
end
return {
  refused_text, holdings.batches, future, claim.unmet_task, claim.blocked and 1 or 0, claim.missing,
}
