-- flags: no-writes
-- Returns the record of outputs that could not be admitted, as far as the caller may read their
-- source or their destination.
local partition = require('partition')

local refusal = partition.enter('member')
if refusal then
  return refusal
end

local found = {}
for _, entry in ipairs(redis.call('LRANGE', keys.undelivered, 0, -1)) do
  local source, destination = string.match(entry, '^%d+\t%l+\t([^\t]*)\t([^\t]*)')
  if partition.may('read', 'process:' .. source)
    or partition.may('read', 'process:' .. destination) then
    found[#found + 1] = entry
  end
end
return found
