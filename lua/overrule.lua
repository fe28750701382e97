-- Ends a job without its worker: by taking the pact over, which shuts out any holder.
local gates = require('gates')
local inputs = require('inputs')
local lifecycle = require('lifecycle')
local moves = require('moves')
local notices = require('notices')
local pacts = require('pacts')
local partition = require('partition')
local places = require('places')
local settle = require('settle')

local overrule = {}

local function finish(id, pact, spec, status, cause, report)
  local taken = pacts.change(pact, {
    state = lifecycle.on_claim('overrule', partition.now, 0), generation = pact.generation + 1,
  })
  moves.flush()
  moves.add(id, pact, settle(taken, 'overrule', status, cause, spec.keep), report)
  moves.flush()
end

-- Taking an id out of the middle of a list is slow, so its entry stays for a claim to skip.
function overrule.void_entry(id, pact)
  if pact.place == 'ready' then
    redis.call('HINCRBY', keys.voided, id, 1)
    redis.call('HINCRBY', keys.counters, 'voided', 1)
  end
end

-- Returns 'done', 'spared', 'finished' if the job had already ended, or 'missing'.
function overrule.cancel(id, spares_held)
  local record = redis.call('HGET', keys.pacts, id)
  local pact = pacts.of(id)
  if not pacts.is_readable_job(record, pact, partition.now) then
    return 'missing'
  elseif pact.state.kind == 'settled' then
    return 'finished'
  elseif spares_held and pact.state.kind == 'held' then
    return 'spared'
  end
  local interrupts_once = pact.state.kind == 'held' and pact.once == 1
  overrule.void_entry(id, pact)
  finish(id, pact, pacts.spec(record), interrupts_once and 'lost' or 'cancelled', 'cancelled')
  return 'done'
end

-- A job that had already failed is kept as failed, so that its error is not forgotten.
function overrule.expire(id, pact, spec)
  finish(id, pact, spec, pact.failures + pact.crashes > 0 and 'failed' or 'cancelled', 'expired')
end

-- Ends a job that waits, wherever that is, if its deadline has passed. Returns whether it did.
function overrule.heed_deadline(id, pact, record)
  local spec = pacts.spec(record)
  local deadline = pacts.deadline(spec, record, pact)
  local waits = pact.state.kind ~= 'held' and pact.state.kind ~= 'settled'
  if waits and deadline and deadline < partition.now and places.has(id, pact) then
    overrule.void_entry(id, pact)
    overrule.expire(id, pact, spec)
    return true
  end
end

-- Fails a waiting job if one of its inputs has failed, or moves it on if they have all come.
function overrule.heed_inputs(id)
  local spec = pacts.spec(redis.call('HGET', keys.pacts, id))
  local pact = pacts.of(id)
  if pact.state.kind == 'settled' then
    return
  end
  local cause, report = inputs.failure(id, spec)
  if cause then
    overrule.void_entry(id, pact)
    finish(id, pact, spec, 'failed', cause, report)
  elseif pact.place == 'inputs' and inputs.are_complete(id, spec) then
    gates.pass(id, pact, spec)
    notices.wake(keys.wake)
  end
end

function overrule.condemn(id, pact, spec)
  finish(id, pact, spec, 'failed', 'spoilt')
end

return overrule
