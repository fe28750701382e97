-- flags: allow-oom
-- Lets the records of rows expire, once their outbox table says that they are done with: see
-- requests/row_records.lua. The rest of ARGV is the local ids of the rows' jobs.
local enter = require('access/enter')
local row_records = require('requests/row_records')

local refusal = enter('member')
if refusal then
  return refusal
end

for i = args.rest, #ARGV do
  row_records.release(ARGV[i])
end
