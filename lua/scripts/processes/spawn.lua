-- Creates a process, and binds its name in the same step. The rest of ARGV is its first state,
-- and then perhaps its first message, from the method on.
--   args.birth     the process's parameters: see processes/spawn.lua
--   args.name      the process's name, or empty
--   args.replaces  the pid that has the name, if the caller found it retired in another partition
--   args.cautious  1 if the process must not be created while names may have been lost
-- Returns "<spawned, exists or elsewhere>\t<class>\t<pid>", or "taken\t<a resource's name>\t".
local caller = require('access/caller')
local epochs = require('base/epochs')
local mailbox = require('processes/mailbox')
local names = require('processes/names')
local partition = require('base/partition')
local processes = require('processes/processes')
local request = require('requests/request')
local resource_names = require('processes/resource_names')
local resources = require('processes/resources')
local spawn = require('processes/spawn')

local refusal, reply = request.enter('send')
if refusal or reply then
  return refusal or reply
end

if args.name ~= '' then
  local kind, pid, status = names.resolve(args.name)
  if status == 'active' or (status == 'elsewhere' and pid ~= args.replaces) then
    local found = { status == 'active' and 'exists' or status, kind, pid }
    return caller.check('address', 'process:' .. pid)
      or request.remember(table.concat(found, '\t'))
  end
  if names.are_in_doubt() and args.cautious == '1' then
    return partition.refuse('doubt', args.name)
  end
end

for _, declared in ipairs(resources.written_at(args.birth)) do
  refusal = caller.check('write', 'resource:' .. declared.name)
  if refusal then
    return refusal
  elseif declared.replaces == '!'
    or not resource_names.is_free(declared.name, declared.replaces) then
    return request.remember('taken\t' .. declared.name .. '\t')
  end
end

local id = processes.new_id(epochs.admit(), request.identity)
local process = spawn(id, args.birth, ARGV[args.rest])
if ARGV[args.rest + 1] then
  mailbox.append(process, { mailbox.client_message(false, ARGV[args.rest + 1]) })
end
if args.name ~= '' then
  names.bind(args.name, process.kind, processes.pid(process))
end
return request.remember('spawned\t' .. process.kind .. '\t' .. processes.pid(process))
