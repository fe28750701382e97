-- flags: allow-oom
-- Removes the record of the row whose job is args.id, if Redis may have evicted that job, so that
-- the row can be admitted again: see requests/row_records.lua.
local enter = require('access/enter')
local epochs = require('base/epochs')
local row_records = require('requests/row_records')

local refusal = enter('send')
if refusal then
  return refusal
end

if epochs.may_have_evicted(row_records.admission(args.id), epochs.missing_entries()) then
  row_records.remove(args.id)
end
