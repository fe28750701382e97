-- Enqueues jobs with flow control, dependencies, aliases or `on_failure`. See jobs/enqueue.lua for
-- the other arguments and the reply. Stored requests hold this script's name, so it cannot change.
--   args.aliases  a line for each job, which may be empty; or nothing
local caller = require('access/caller')
local dependencies = require('workflows/dependencies')
local enqueue = require('jobs/enqueue')
local insert_controlled = require('flow_control/insert_controlled')
local local_results = require('workflows/local_results')
local notes = require('jobs/notes')
local on_failure = require('jobs/on_failure')
local partition = require('base/partition')
local records = require('queue/records')
local result_requests = require('workflows/result_requests')
local results = require('workflows/results')
local wakeup = require('queue/wakeup')

local function insert_with_aliases(header, ids, ...)
  local existing_ids, aliases = insert_controlled(header, ids, ...), {}
  for alias in string.gmatch(args.aliases, '([^\n]*)\n') do
    aliases[#aliases + 1] = alias
  end
  for _, id in ipairs(ids) do
    -- A repeat leaves jobs out of `ids`, so a job's position in the call is read from its id.
    local alias = aliases[tonumber(string.sub(id, -3), 16) + 1] or ''
    -- A job that was failed by a dependency may be forgotten already.
    if alias ~= '' and notes.job(id) then
      notes.give_alias(id, alias)
    end
  end
  return existing_ids
end

local holder, lacks_dependency = result_requests.read_pins(args.after)

local function check_dependencies()
  local scope = dependencies.unreadable(args.after)
  if scope then
    return caller.check('read', scope)
  end
  local forgotten = not records.shared_spec(args.header).allow_failed
    and result_requests.find_forgotten(args.after)
  local_results.collect()
  return forgotten and partition.refuse('dependency', partition.id(forgotten))
end

return enqueue(insert_with_aliases, {
  check = function()
    return on_failure.check(args.header) or (args.after ~= '' and check_dependencies())
  end,
  check_new_jobs = function()
    return lacks_dependency and partition.refuse('dependency')
  end,
  finish = function()
    if holder then
      result_requests.unpin(holder, args.after)
    end
    local collected = args.after ~= '' and local_results.stop()
    if collected and results.receive_local(collected) then
      wakeup.wake(keys.wake)
    end
  end,
})
