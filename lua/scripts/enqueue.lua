-- Admits jobs that share a task and options. The rest of ARGV is their payloads.
--   args.header  the first line of each job's record
-- Returns "<identity> <epoch> <admission>". Job n has the id <identity> and n as three hex digits.
local admit = require('admit')
local history = require('history')
local repeats = require('repeats')
local request = require('request')

local refusal, receipt = repeats.enter()
if refusal or receipt then
  return refusal or receipt
end

local ids = {}
for i = 1, #ARGV - args.rest + 1 do
  ids[i] = string.format('%s%03x', request.identity, i - 1)
end
admit(args.header, ids, ARGV, args.rest)
return repeats.remember(request.identity .. ' ' .. history.admit())
