-- flags: no-writes
-- One page of a partition's processes: all of them, or with args.stopped only those that have
-- stopped. Returns {the next cursor or "0", {id, process, id, process, ...}}.
local partition = require('partition')

local PAGE = 200

local refusal = partition.enter()
if refusal then
  return refusal
end

if args.stopped == '0' then
  local page = redis.call('HSCAN', keys.processes, args.cursor, 'COUNT', PAGE)
  return { page[1], page[2] }
end

local ids, found = redis.call('ZRANGE', keys.stopped, args.cursor, args.cursor + PAGE - 1), {}
for _, id in ipairs(ids) do
  local process = redis.call('HGET', keys.processes, id)
  if process then
    found[#found + 1], found[#found + 2] = id, process
  end
end
return { #ids == PAGE and partition.integer(args.cursor + PAGE) or '0', found }
