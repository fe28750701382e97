-- How a process begins and ends: spawn, retirement, and clean-up in bounded steps.
local lifecycle = require('lifecycle')
local mail = require('mail')
local moves = require('moves')
local names = require('names')
local notices = require('notices')
local outbox = require('outbox')
local overrule = require('overrule')
local pacts = require('pacts')
local partition = require('partition')
local post = require('post')
local processes = require('processes')
local resources = require('resources')
local timers = require('timers')
local titles = require('titles')

local lives = {}

lives.CLEANED_PER_STEP = 200

local function remind(process, name, kind, due, personal)
  local pid = processes.pid(process)
  local output = outbox.output(kind, pid, '', pid, string.sub(name, 2), '')
  timers.arm(timers.slot(process.id, name), output, due, personal)
end

-- A process does not outlive a resource that it requires.
local function bring_cutoff_forward(process)
  for _, declared in ipairs(resources.declared(process.resources)) do
    local expiry = resources.expiry(process, declared)
    if declared.is_required and expiry > 0 then
      process.cutoff = process.cutoff > 0 and math.min(process.cutoff, expiry) or expiry
    end
  end
end

-- `birth` is joined by tabs: the kind, the queue, the revision, the limit, the keep, the lifetime,
-- the window, the name, and the resources.
function lives.spawn(id, birth, state)
  local kind, queue, revision, limit, keep, lifetime, window, name, declared =
    string.match(birth, '^(.-)\t(.-)\t(%d+)\t(%d+)\t(%d+)\t(%d+)\t(%d+)\t(.-)\t(.*)$')
  local process = {
    id = id, kind = kind, queue = queue, status = 'active', revision = tonumber(revision),
    generation = 0, turns = 0, admitted = 0, consumed = 0, cancelled = 0, careful = 0,
    limit = tonumber(limit), keep = tonumber(keep), spawned_at = partition.now,
    cutoff = lifetime == '0' and 0 or partition.now + lifetime, window = tonumber(window),
    ended_at = 0, marks = '', name = name, owner = '', handoff = '', resources = declared,
  }
  bring_cutoff_forward(process)
  processes.save(process)
  redis.call('HSET', keys.process_states, id, state)
  redis.call('HINCRBY', keys.meta, 'processes', 1)
  notices.add_route(queue, processes.task(process))
  if process.cutoff > 0 then
    remind(process, 'c', 'retire', process.cutoff + process.window, true)
  end
  for _, resource in ipairs(resources.written_by(process)) do
    resources.create(resource)
    titles.ask_for(resource, processes.pid(process))
    if resource.expiry > 0 then
      remind(process, 'e' .. resource.name, 'drop', resource.expiry, false)
    end
  end
  return process
end

-- Returns its pact, if it has one, which the caller must move. A stranded one has no entry to void.
local function take_off_offer(process)
  if redis.call('HEXISTS', keys.pacts, process.id) == 1 then
    local pact = pacts.of(process.id)
    if not processes.is_stranded(process) then
      overrule.void_entry(process.id, pact)
    end
    return pact
  end
end

-- Shuts out any holder.
function lives.withdraw(process)
  local pact = take_off_offer(process)
  if pact then
    moves.add(process.id, pact, pacts.change(pact, { place = 'idle' }))
    moves.flush()
  end
end

-- One step of removing a resource that has expired.
function lives.drop(process, name)
  local resource = resources.written_by(process)[name]
  if resources.drop(resource, lives.CLEANED_PER_STEP) == lives.CLEANED_PER_STEP then
    remind(process, 'e' .. name, 'drop', partition.now, false)
  end
end

-- Another partition cannot see that the name is free again.
function lives.give_up_name(process)
  local home, name = string.match(process.name, '^(%d+) (.*)$')
  if home and home ~= args.partition then
    local channel = '.' .. home .. '.'
    outbox.send(outbox.output('unbind', channel, '', processes.pid(process), name, ''))
  end
end

-- Retires a process whose pact the caller has in hand. Returns the pact's last version.
function lives.finish(process, pact)
  local late = process.cutoff > 0 and process.cutoff < partition.now
  process.status, process.ended_at = 'retired', late and process.cutoff or partition.now
  processes.save(process)
  processes.note_stop(process)
  if not process.quits then
    lives.give_up_name(process)
  end
  remind(process, 'x', 'clean', partition.now, false)
  local taken = lifecycle.on_claim('retirement', partition.now, 0)
  return pacts.change(pact, { state = lifecycle.on_settle(taken, 'retirement'), place = 'idle' })
end

-- Shuts out any holder.
function lives.retire(process)
  if process.status == 'retired' then
    return
  end
  local pact = take_off_offer(process)
  local last = lives.finish(process, pact or pacts.NEW)
  if pact then
    moves.add(process.id, pact, last)
    moves.flush()
  end
end

local function cancel_inputs(process, limit)
  local first = process.consumed + process.cancelled + 1
  local last = math.min(process.admitted, first + limit - 1)
  for position = first, last do
    local input = mail.get(process, position)
    if input then
      mail.remove(process, position, input, 'retired \n')
    end
  end
  process.cancelled = last - process.consumed
  processes.save(process)
  return last - first + 1
end

local function drop_belongings(process, limit)
  local slots = timers.belongings(process.id, limit)
  for _, slot in ipairs(slots) do
    local value = timers.remove(slot)
    -- A name is freed. A delayed message cannot be admitted, which is recorded and answered.
    if value and string.find(slot, '^[dn]', #process.id + 2) then
      post.route(value)
    end
  end
  return #slots
end

-- Returns whether any entries may be left.
local function drop_resources(process, limit)
  for _, resource in ipairs(resources.written_by(process)) do
    limit = limit - resources.drop(resource, limit)
    if limit == 0 then
      return true
    end
  end
  return false
end

local function forget(process)
  local pid = processes.pid(process)
  for _, resource in ipairs(resources.written_by(process)) do
    timers.remove(timers.slot(process.id, 'e' .. resource.name))
    titles.give_up(resource, pid)
  end
  local home, name = string.match(process.name, '^(%d+) (.*)$')
  -- Its name may still be on its way to being bound.
  if home == args.partition and not outbox.has('.' .. home .. '.') then
    names.unbind(name, pid)
  elseif home then
    post.route(outbox.output('unbind', '.' .. home .. '.', '', pid, name, ''))
  end
  processes.delete(process)
end

-- One step: unread inputs are cancelled, timers dropped, and after `keep` the process is forgotten.
function lives.clean(process)
  local limit = lives.CLEANED_PER_STEP
  limit = limit - cancel_inputs(process, limit)
  if limit == 0 or drop_belongings(process, limit) == limit then
    remind(process, 'x', 'clean', partition.now, false)
  elseif partition.now < process.ended_at + process.keep then
    remind(process, 'x', 'clean', process.ended_at + process.keep, false)
  elseif drop_resources(process, limit) then
    remind(process, 'x', 'clean', partition.now, false)
  else
    forget(process)
  end
end

return lives
