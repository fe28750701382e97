-- flags: allow-oom
-- One round trip for a holder: heartbeat, release and settle what it has, then claim more.
-- The rest of ARGV is orders, each "<verb> <cause> <retainer> <number> <times> <count> <reported>",
-- then <count> ids, then as many reports if <reported> is 1. For <times>, see run_times.lua.
--   args.limit, args.reap, args.sources  see claim.run; a limit of 0 claims nothing
--   args.cap                             how many jobs with the default keep the queue retains
-- Returns {refused ids, holdings, outlook, a task the caller has not met, blocked, missing}.
-- A refused order with outputs is "<id>=<reason>".
local claim = require('claim')
local heartbeat = require('heartbeat')
local holdings = require('holdings')
local moves = require('moves')
local outlook = require('outlook')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')
local release = require('release')
local request = require('request')
local retention = require('retention')
local settle = require('settle')
local silence = require('silence')
local tally = require('tally')

-- As far ahead as an idle runner may sleep without looking.
local POLL_INTERVAL = 4000

local function release_at(pact, order, id, instant)
  local spec = pacts.spec(redis.call('HGET', keys.pacts, id) or '')
  return release.to_queue(pact, order.retainer, order.cause, instant, spec)
end

local VERBS = {
  heartbeat = function(pact, order)
    return heartbeat(pact, order.retainer, order.number)
  end,
  reclaim = function(pact, order)
    return claim.again(pact, order.retainer, order.number)
  end,
  release_at = function(pact, order, id)
    return release_at(pact, order, id, order.number)
  end,
  release_after = function(pact, order, id)
    return release_at(pact, order, id, partition.after(order.number))
  end,
  blocked = function(pact, order)
    return release.to_rest(pact, order.retainer, 'blocked', order.cause)
  end,
}
for _, status in ipairs({ 'succeeded', 'failed', 'lost' }) do
  VERBS[status] = function(pact, order)
    return settle(pact, order.retainer, status, order.cause, order.number >= 0 and order.number)
  end
end

-- A release depends on the job. The other verbs decide alike for all that share a state.
local DEPENDS_ON_JOB = { release_at = true, release_after = true }

local refused, retained = {}, 0

local function carry_out(order, first, count, reported)
  local states = redis.call('HMGET', keys.states, unpack(ARGV, first, first + count - 1))
  local decide, each_job = VERBS[order.verb], DEPENDS_ON_JOB[order.verb]
  local before, after
  local executes_all = not partition.principal or partition.may('execute', partition.scope())
  for i = 1, count do
    local id, pact = ARGV[first + i - 1], pacts.read(states[i])
    if each_job or pact ~= before then
      before, after = pact, decide(pact, order, id)
    end
    if after and (executes_all or partition.may('execute', partition.scope(id))) then
      moves.add(id, pact, after, reported and ARGV[first + count + i - 1])
    else
      refused[#refused + 1] = id
    end
  end
  moves.flush()
  retained = retained + (after and after.capped and count or 0)
end

-- These have outputs, which may be for a pact that is next in the order, so each is written before
-- the next is read. They return the reason for a refusal.
local WITH_OUTPUTS = {
  commit = function(id, pact, order, proposal)
    local after, report = require('commit')(id, pact, order.retainer, proposal)
    if not after then
      return report
    end
    moves.add(id, pact, after, report)
    moves.flush()
  end,
  succeeded_with_jobs = function(...)
    return require('brood')(...)
  end,
}

local function carry_out_each(order, first, count)
  for i = first, first + count - 1 do
    local id = ARGV[i]
    local pact = pacts.read(redis.call('HGET', keys.states, id))
    local reason = WITH_OUTPUTS[order.verb](id, pact, order, ARGV[i + count])
    refused[#refused + 1] = reason and id .. '=' .. reason
  end
end

-- Returns how many ids there were.
local function carry_out_orders()
  local position, total = args.rest, 0
  while position <= #ARGV do
    local verb, cause, retainer, number, times, count, reported =
      string.match(ARGV[position], '^(%S+) (%S*) (%S+) (%S+) (%S*) (%d+) (%d)$')
    local order = { verb = verb, cause = cause, retainer = retainer, number = tonumber(number) }
    local apply = WITH_OUTPUTS[verb] and carry_out_each or carry_out
    local first, first_refusal = position + 1, #refused + 1
    local lots = times ~= '' and require('run_times').lots(times, first)
    apply(order, first, tonumber(count), reported == '1')
    if lots then
      require('run_times').count(lots, first, refused, first_refusal)
    end
    position, total = first + count * (1 + reported), total + count
  end
  return total
end

-- Passes the wake-up on if there is work that this caller is leaving, now or soon.
local function wake_another(wait, lines, has_news)
  local busy = #holdings.ids > 0 or args.limit == '0' or claim.blocked
  local work = wait == 0 or (busy and wait > 0 and wait < POLL_INTERVAL)
  for _, line in ipairs(lines) do
    work = work or line == 'high' or line == 'low'
  end
  if work or has_news then
    places.wake(keys.wake)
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
  local total = carry_out_orders()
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
