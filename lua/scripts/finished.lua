-- flags: allow-oom
-- Returns those of the jobs in the rest of ARGV that are not unfinished. It has args.watcher told
-- when each of the others ends.
local partition = require('partition')
local watchers = require('watchers')

local refusal = partition.enter('read')
if refusal then
  return refusal
end

local states, finished = redis.call('HMGET', keys.states, unpack(ARGV, args.rest)), {}
for i, state in ipairs(states) do
  local id = ARGV[args.rest + i - 1]
  if string.find(state or '', '^settled') or redis.call('HEXISTS', keys.pacts, id) == 0 then
    finished[#finished + 1] = id
  else
    watchers.add(id, args.watcher)
  end
end
return finished
