-- Writes an entry's next version: its state, its index, and whatever follows from the change.
-- Neighbours that make the same transition are written together, so that one command serves a
-- batch. Call transition.flush before reading an entry that was added.
-- This is one of the two hubs: features call it to store a change, and when an entry ends it calls
-- the features that must react.
local attempts = require('queue/attempts')
local batch_release = require('flow_control/batch_release')
local clock_correction = require('lease/clock_correction')
local concurrency = require('flow_control/concurrency')
local dependants = require('workflows/dependants')
local entries = require('queue/entries')
local epochs = require('base/epochs')
local failure_counts = require('metrics/failure_counts')
local indexes = require('queue/indexes')
local mailbox = require('processes/mailbox')
local on_failure = require('jobs/on_failure')
local permits = require('flow_control/permits')
local processes = require('processes/processes')
local retention = require('jobs/retention')
local shared_leases = require('queue/shared_leases')
local undoing = require('steps/undoing')
local watchers = require('jobs/watchers')

local transition = {}

-- Stores the outcome of jobs that have ended, tells their dependants, and frees what they held.
local function finish(ids, entry, reports, has_states)
  epochs.count_change()
  redis.call('HINCRBY', keys.counters, entry.status, #ids)
  if entry.status ~= 'succeeded' then
    failure_counts.of_ending(ids, entry)
    if entry.status ~= 'cancelled' then
      on_failure.send_all(ids, entry, reports)
    end
  end
  if redis.call('EXISTS', keys.followers, keys.pins) > 0 then
    dependants.send_outcomes(ids, entry, reports)
  end
  if entry.forget_at > 0 and entry.forget_at <= entry.ended_at then
    retention.forget(ids, nil, not has_states)
  else
    retention.store(ids, entry, reports, not has_states)
  end
  if redis.call('EXISTS', keys.holds) == 1 then
    concurrency.free(ids)
  end
end

-- Stores entries that have left their index. The arguments are those of `write`.
local function store(ids, reports, source, target, has_states, admissions)
  watchers.notify(ids, target.state.kind == 'settled', target, reports)
  if target.place == 'idle' then
    processes.make_idle(ids, target)
    if target.status == 'blocked' then
      mailbox.unblock_if_withdrawn(ids)
    end
  elseif target.state.kind == 'settled' then
    finish(ids, target, reports, has_states)
  else
    if source.place == 'leases' and target.place ~= 'leases'
      and redis.call('EXISTS', keys.slots) == 1 then
      ids = batch_release(ids, target)
    end
    if ids[1] and not (admissions
      and shared_leases.add(ids, target, admissions.earliest, admissions.latest)) then
      entries.store(ids, target)
      indexes.add(ids, target)
    end
    if target.once == 1 and target.place == 'leases' and source.place ~= 'leases' then
      epochs.count_change() -- A rollback that undid this claim would have the job start twice.
    elseif target.place == 'delayed' and source.place ~= 'leases' and source.place ~= 'delayed' then
      clock_correction.of_entries(ids)
    end
  end
end

-- `has_states` is false if all the entries have just left shared leases. `admissions` is the span
-- of time in which they were admitted, if they are being claimed and may share a lease.
local function write(ids, reports, source, target, has_states, admissions)
  if has_states and (source.place ~= 'leases' or target.place ~= 'leases') then
    indexes.leave(ids, source)
  end
  if target.place ~= 'leases' and redis.call('EXISTS', keys.permits) == 1
    and not indexes.keeps_permits(target.place) then
    permits.free(ids)
  end
  if target.phase == '' or target.state.kind ~= 'settled' or undoing.ends_plainly(target) then
    return store(ids, reports, source, target, has_states, admissions)
  end
  for i = 1, #ids do
    local version, report = undoing.next_version(ids[i], source, target, reports[i])
    store({ ids[i] }, { report }, source, version, has_states)
  end
end

-- The pending batch. `leaving` has those of its ids that are in shared leases, by lease.
local ids, reports, count, source, target = {}, {}, 0, nil, nil
local leaving, shared_count, admissions = nil, 0, nil

-- Writes the pending batch. Writing an outcome can add transitions of its own, so the batch is
-- emptied first.
function transition.flush()
  if count > 0 then
    local pending, pending_reports, span = ids, reports, admissions
    local has_states = shared_count < count
    if leaving then
      for lease, some in pairs(leaving) do
        shared_leases.remove(lease, some)
      end
    end
    ids, reports, count, leaving, shared_count, admissions = {}, {}, 0, nil, 0, nil
    write(pending, pending_reports, source, target, has_states, span)
  end
end

-- Makes the pending batch one for this transition. New jobs are claimed apart from others.
local function prepare(before, after)
  if count > 0 and not (after.text == target.text and after.first == target.first
      and after.has_default_keep == target.has_default_keep and before.place == source.place
      and (before.ticket == source.ticket or source.place == 'leases')
      and (after.place ~= 'leases' or (before == entries.NEW) == (source == entries.NEW))) then
    transition.flush()
  end
  source, target = before, after
end

-- Adds the transition of one entry from the version `before` to `after`. `after.archived` is the
-- attempt that the transition ends, which joins the attempt history.
function transition.add(id, before, after, report)
  if after ~= target or before ~= source then
    prepare(before, after)
  end
  count = count + 1
  ids[count], reports[count] = id, report or ''
  local lease = before.shared
  if lease then
    leaving, shared_count = leaving or {}, shared_count + 1
    leaving[lease] = leaving[lease] or {}
    table.insert(leaving[lease], id)
  end
  if after.archived then
    attempts.add(id, entries.with_report(after.archived.text, reports[count]))
    failure_counts.of_attempt(id, after)
  end
end

-- Adds the claim of a list of entries, and keeps the list. Jobs that may share a lease come with
-- the earliest and the latest of their times of admission.
function transition.add_claim(list, before, held, earliest, latest)
  prepare(before, held)
  if earliest then
    admissions = admissions or { earliest = earliest, latest = latest }
    admissions.earliest = math.min(admissions.earliest, earliest)
    admissions.latest = math.max(admissions.latest, latest)
  end
  if count == 0 then
    ids, count = list, #list
    return
  end
  for i = 1, #list do
    ids[count + i] = list[i]
  end
  count = count + #list
end

-- Writes one transition for a list of entries at once. The transition must archive no attempt.
function transition.write_all(list, before, after, list_of_reports)
  transition.flush()
  if before.shared then
    shared_leases.remove(before.shared, list)
  end
  write(list, list_of_reports, before, after, not before.shared)
end

return transition
