-- Mailbox streams. A queue's key `mailbox` is a Redis Stream to which any program adds entries, and
-- which runners turn into jobs and messages. They are all in partition 0.
-- The hash `mailbox_streams` maps each queue whose stream is open to "<until> <rank> <runner>": the
-- runner that has reserved the stream. A reservation only saves work. What makes each entry count
-- once is that it is admitted and removed in one step.
local partition = require('base/partition')

local mailbox_streams = {}

local UNRESERVED = '0 0 -'

function mailbox_streams.is_open()
  return redis.call('HEXISTS', keys.mailbox_streams, args.queue) == 1
end

function mailbox_streams.open()
  redis.call('HSET', keys.mailbox_streams, args.queue, UNRESERVED)
end

-- Reserves a queue's stream for `millis`, or with 0 gives it up, unless a runner of the same rank
-- or a higher one has it. `stored` is the queue's value in the hash. Returns whether it did.
function mailbox_streams.reserve(queue, stored, runner, rank, millis)
  local reserved_until, its_rank, holder = string.match(stored, '^(%d+) (%d) (.*)$')
  local left = reserved_until - partition.clock
  -- No reservation is longer than `millis`, unless the clock has stepped back.
  local is_free = millis > 0 and (left <= 0 or left > millis or rank > tonumber(its_rank))
  if holder == runner or is_free then
    redis.call('HSET', keys.mailbox_streams, queue,
      string.format('%d %d %s', partition.clock + millis, rank, runner))
    return true
  end
end

return mailbox_streams
