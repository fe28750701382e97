-- flags: no-writes
-- Reads a page of the hash `limits`, from the cursor args.cursor on. Limits are shared by all
-- queues, and their keys come from the arguments of jobs, so the caller must be able to read all.
-- Returns {now, the next cursor, {field, value, ...}}.
local enter = require('access/enter')
local partition = require('base/partition')

local FIELDS_PER_CALL = 1000

local refusal = enter('read', '*')
if refusal then
  return refusal
end

local page = redis.call('HSCAN', keys.limits, args.cursor, 'COUNT', FIELDS_PER_CALL)
return { partition.now, page[1], page[2] }
