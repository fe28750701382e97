-- Delivers outputs: at once if their destination is in this queue, or else through the outbox.
-- This is one of the two hubs: features call it to send an output, and it calls the feature that
-- the output is for. docs/reference/storage.md lists the kinds of output.
local arrivals = require('workflows/arrivals')
local by_name = require('jobs/by_name')
local children = require('steps/children')
local concurrency = require('flow_control/concurrency')
local dependants = require('workflows/dependants')
local entries = require('queue/entries')
local expiry = require('workflows/expiry')
local finished_jobs = require('jobs/finished_jobs')
local following = require('workflows/following')
local forwarding = require('workflows/forwarding')
local identifiers = require('base/identifiers')
local inbox = require('steps/inbox')
local insert_controlled = require('flow_control/insert_controlled')
local limit_waiters = require('flow_control/limit_waiters')
local mailbox = require('processes/mailbox')
local maps = require('steps/maps')
local names = require('processes/names')
local notes = require('jobs/notes')
local outbox = require('outbox/outbox')
local outcomes = require('outbox/outcomes')
local partition = require('base/partition')
local pins = require('workflows/pins')
local processes = require('processes/processes')
local readmit = require('jobs/readmit')
local records = require('queue/records')
local resource_names = require('processes/resource_names')
local result_requests = require('workflows/result_requests')
local results = require('workflows/results')
local retirement = require('processes/retirement')
local terminate = require('jobs/terminate')
local timers = require('processes/timers')
local undelivered = require('outbox/undelivered')

-- `work` is a rough count of what this call has done, by which callers bound a call's length.
local delivery = { work = 0 }

-- Past this much work in one call, outputs are left to an outbox relay.
local WORK_AT_ONCE = 1000
-- Reading or copying this many bytes counts as one unit of work.
delivery.BYTES_PER_WORK = 1024
-- Once a `follow` output has read this many bytes of outcomes, its other jobs wait for later calls.
local BYTES_PER_FOLLOW = 1024 * 1024
local RESULTS_PER_WORK = 10
local JOBS_PER_WORK = 2
-- The work of starting or ending one job by itself.
local WORK_OF_A_JOB = 5

-- Returns the process that an output is for, if the process can take an input. Otherwise records
-- the output as undelivered, and returns nil and the reason.
local function recipient(output, what)
  local process, why = processes.find(output.id)
  if process and processes.is_over(process) then
    process, why = nil, 'retired'
  elseif process and output.detail ~= '' and output.detail ~= process.kind then
    process, why = nil, 'unknown'
  end
  if not process and output.source ~= output.destination then
    undelivered.record(output, why, what)
  end
  return process, why
end

-- What each kind of output does. The names of the kinds are stored.
local DELIVER = {}

function DELIVER.input(output)
  local process, why = recipient(output, mailbox.method(output.body))
  if not process then
    mailbox.answer(output.destination, output.body, outcomes.bare(why))
  elseif mailbox.free_capacity(process) <= 0 and output.source ~= output.destination then
    return 'full'
  else
    mailbox.append(process, { output.body })
  end
end

-- Ends a process's wait. Only the first outcome counts, so a reply and a timeout cannot both
-- arrive.
function DELIVER.outcome(output)
  local process = recipient(output, 'a reply')
  local message = process and timers.remove(timers.field(output.id, timers.AWAITED, output.name))
  if message then
    timers.drop(timers.field(output.id, timers.AWAIT_TIMEOUT, output.name))
    mailbox.append(process, { message .. output.body })
  end
end

-- Takes back a timer that has fired, unless the process has read it.
function DELIVER.withdraw(output)
  local process = processes.find(output.id)
  if process and process.status ~= 'retired' then
    mailbox.withdraw(process, output.source, output.name)
  end
end

-- Tells a process of a name that it was given. The body is the output that frees the name, or is
-- empty if the process no longer has the name.
function DELIVER.named(output)
  local process, field = processes.find(output.id),
    timers.field(output.id, timers.BOUND_NAME, output.name)
  if output.body == '' then
    timers.drop(field)
  elseif process and process.status ~= 'retired' then
    timers.put(field, output.body, true)
  else
    delivery.route(output.body)
  end
end

function DELIVER.retire(output)
  local process = processes.find(output.id)
  if process then
    retirement.retire(process)
  end
end

-- Does one step of a retired process's clean-up.
function DELIVER.clean(output)
  local process = processes.find(output.id)
  if process then
    retirement.clean(process)
    delivery.work = delivery.work + retirement.CLEANED_PER_STEP / 2
  end
end

-- Does one step of removing an expired resource.
function DELIVER.drop(output)
  local process = processes.find(output.id)
  if process then
    retirement.drop(process, output.name)
    delivery.work = delivery.work + retirement.CLEANED_PER_STEP / 2
  end
end

-- Binds a resource's name to its writer.
function DELIVER.entitle(output)
  resource_names.take(output.name, output.source, output.detail)
end

-- Stores jobs that are not here yet. A job that is merged into another has its id forwarded.
local function admit(output, header, ids, payloads, after)
  local existing_ids = insert_controlled(header, ids, payloads, 1, after, output)
  for i = 1, next(existing_ids) and #ids or 0 do
    if existing_ids[i] then
      results.drop_if_unused(ids[i])
      forwarding.merge(ids[i], existing_ids[i], output.origin and dependants.may_exist(ids[i]))
    end
  end
end

-- Stores a job that a turn or a handler has enqueued, and adds the job's dependants.
function DELIVER.job(output)
  local id, is_stored = output.id, arrivals.end_wait(output.id)
  local header, payload, after, each_dependant = outbox.read_job(output)
  if is_stored then
    for dependant in each_dependant do
      following.add(id, dependant)
    end
    result_requests.send(id, records.spec(header), after)
  end
  -- A job that is here already comes from a source that a rollback has had run again.
  if is_stored or finished_jobs.exists(id) or forwarding.target(id) then
    return result_requests.unpin(id, after)
  end
  for dependant in each_dependant do
    dependants.store(id, dependant)
  end
  admit(output, header, { id }, { payload }, after)
  result_requests.unpin(id, after)
end

-- Whether this queue knows nothing of any of these jobs.
local function are_new(ids)
  local has_fields, has_met = redis.call('EXISTS', keys.workflows) == 1, false
  finished_jobs.each(ids, function(i, record)
    has_met = record or (has_fields and (arrivals.is_expected(ids[i]) or forwarding.target(ids[i])))
    return not has_met
  end)
  return not has_met
end

-- Stores jobs that share a header, together unless any of them is here already.
function DELIVER.batch(output)
  local header, ids, payloads = outbox.read_batch(output)
  if are_new(ids) then
    admit(output, header, ids, payloads, '')
    local jobs_per_work = records.spec(header).flow_control and 1 or JOBS_PER_WORK
    delivery.work = delivery.work + #ids / jobs_per_work
    return
  end
  for i, id in ipairs(ids) do
    local job = outbox.parse(outbox.job_of_batch(output, header, id, payloads[i]))
    job.origin, job.number = output.origin, output.number
    delivery.deliver(job)
  end
end

-- Makes the output's source a dependant of some jobs of this queue.
function DELIVER.follow(output)
  local read_before = following.bytes_read
  for name, id in dependants.listed_jobs(output) do
    if following.bytes_read - read_before < BYTES_PER_FOLLOW then
      following.add(id, dependants.asked_for(output, name))
    else
      following.add_later(partition.id(id), dependants.asked_for(output, name))
    end
    delivery.work = delivery.work + 1
  end
  delivery.work = delivery.work + (following.bytes_read - read_before) / delivery.BYTES_PER_WORK
end

-- Removes one pin of the destination, or else one holder's pins of some jobs of this queue.
function DELIVER.unpin(output)
  if output.id ~= '' then
    pins.remove(output.destination)
  end
  for _, id in dependants.listed_jobs(output) do
    pins.remove_for(id, output.name)
    delivery.work = delivery.work + 1
  end
end

-- Sends a job's outcome to more of its dependants. In format 1, the output has that outcome.
function DELIVER.tell(output)
  if output.body == '' then
    dependants.announce_more(output.id)
  else
    dependants.announce(output.id, output.destination, output.body)
  end
end

function DELIVER.arrive(output)
  -- Resuming a job reads the status of each of its results.
  local results_read = results.receive(output) or 0
  delivery.work = delivery.work + results_read / RESULTS_PER_WORK
end

function DELIVER.substitute(output)
  results.substitute(output)
end

function DELIVER.ask(output)
  results.ask_again(output.id)
end

function DELIVER.expiring(output)
  expiry.start_last_timer(output)
end

function DELIVER.tidy(output)
  results.drop_if_unused(output.id)
end

function DELIVER.handon(output)
  readmit.hand_on(output)
  delivery.work = delivery.work + readmit.RESULTS_PER_STEP
end

-- Gives a job that has moved here the note and the alias that it had.
function DELIVER.note(output)
  if notes.job(output.id) or forwarding.target(output.id) then
    notes.unpack(output.id, output.body)
  end
end

function DELIVER.forward(output)
  forwarding.receive(output)
end

-- Sends an output on to the job that stands in for its destination. Returns whether there is one.
local function pass_on(output)
  local target = forwarding.target(output.id)
  if target then
    delivery.route(outbox.output(output.kind, target, '', output.source, output.name, output.body))
  end
  return target
end

function DELIVER.cancel(output)
  if not pass_on(output) then
    terminate.cancel(output.id)
  end
end

-- Cancels the child jobs of a job that has been cancelled, or is being undone. A job with a unique
-- key goes on, since other callers may have been given that job too.
function DELIVER.abandon(output)
  for _, id in ipairs(children.abandoned_in(output)) do
    local target, record = forwarding.target(id), redis.call('HGET', keys.pacts, id)
    local target_id, location = identifiers.split(target or '.')
    if target_id == id then -- The job has moved.
      delivery.route(outbox.output('abandon', location, '', '', '', id))
    elseif record and (records.spec(record).unique_key or '') == '' then
      terminate.cancel(id)
    end
    delivery.work = delivery.work + WORK_OF_A_JOB
  end
end

-- Gives a job the outcome of a child job that it has started, alone or in a map.
function DELIVER.child(output)
  delivery.work = delivery.work + WORK_OF_A_JOB
  if not children.finish(output.id, output.name) then
    return
  elseif output.detail == '' then
    inbox.add_outcome(output.id, 'child', output.name, output.body)
  else
    maps.receive(output)
  end
end

-- Gives a job a signal that was sent to an id which the job stands in for.
function DELIVER.signal(output)
  if not pass_on(output) then
    local record, entry = finished_jobs.read(output.id)
    local word = entries.is_readable_job(record, entry, partition.now)
      and inbox.add_signal(output.id, entry, output.name, output.body) or 'finished'
    if word ~= 'done' then
      undelivered.record(output, word, 'the signal ' .. output.name)
    end
  end
end

-- Lets a job pass the jobs of its key that wait for their dependencies.
function DELIVER.overtake(output)
  if not pass_on(output) then
    concurrency.make_way_for(output.id)
  end
end

-- Has jobs that wait for a limit try again, after a change that another queue or a caller made.
function DELIVER.recheck(output)
  limit_waiters.recheck(output)
end

-- Sends a call's timeout back to the caller, behind any reply that this partition has committed.
function DELIVER.echo(output)
  outbox.send(output.body)
end

function DELIVER.bind(output)
  local _, _, status = names.resolve(output.name)
  if status and status ~= 'retired' then
    undelivered.record(output, 'taken', 'the name ' .. output.name)
  else
    names.bind(output.name, output.detail, output.body)
  end
end

function DELIVER.unbind(output)
  names.unbind(output.name, output.source)
end

-- Delivers a parsed output whose destination is in this queue. Returns 'full' if it has to wait.
function delivery.deliver(output)
  delivery.work = delivery.work + 1
  return DELIVER[output.kind](output)
end

function delivery.deliver_all(outputs)
  for _, output in ipairs(outputs) do
    delivery.deliver(output)
  end
end

-- Whether the outbox has anything that must be delivered first. Until outbox/split_channels.lua has
-- done its work, the outputs for a queue may be in the partition's own channel.
local function is_behind(output)
  return outbox.has(output.channel)
    or (output.channel == output.location and outbox.has(outbox.own_channel()))
end

-- Delivers an output now if it can, or else puts it in the outbox. What a process sends to itself
-- goes straight to its mailbox, even a full one, since only that process could make room. But a
-- timeout waits its turn, because the awaited outcome may be in the channel. A caller that has
-- parsed the text can give that `output` too.
function delivery.route(text, output)
  output = output or outbox.parse(text)
  if partition.principal and outbox.has_jobs(output) then
    -- The relay that admits a job by name may have other rights than the job's sender.
    text = by_name.output_with_sender(output) or text
    output = outbox.parse(text)
  end
  local is_own = output.source == output.destination and output.body ~= outcomes.bare('timeout')
  local may_pass = output.location == partition.id('')
    and (is_own or (delivery.work < WORK_AT_ONCE and not is_behind(output)))
  -- No rollback undoes a job that has run, so a relay first waits for the replicas.
  local must_wait = partition.is_durable and outbox.has_jobs(output)
  if must_wait or not may_pass or delivery.deliver(output) == 'full' then
    outbox.send(text)
  end
end

return delivery
