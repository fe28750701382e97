-- flags: allow-oom
-- Reserves open mailbox streams for the runner args.runner, and returns their queues. The rest of
-- ARGV is the queues that the runner serves.
--   args.others  1 if it also takes the streams of other queues, until a runner of theirs comes
--   args.millis  how long the reservations last. 0 ends the runner's reservations.
local caller = require('access/caller')
local enter = require('access/enter')
local mailbox_streams = require('jobs/mailbox_streams')

local refusal = enter('worker')
if refusal then
  return refusal
end

local ranks, reserved, open = {}, {}, redis.call('HGETALL', keys.mailbox_streams)
for i = args.rest, #ARGV do
  ranks[ARGV[i]] = 2
end
for i = 1, #open, 2 do
  local queue = open[i]
  local rank = ranks[queue] or (args.others == '1' and 1)
  if rank and caller.may('execute', 'queue:' .. queue)
    and mailbox_streams.reserve(queue, open[i + 1], args.runner, rank, tonumber(args.millis)) then
    reserved[#reserved + 1] = queue
  end
end
return reserved
