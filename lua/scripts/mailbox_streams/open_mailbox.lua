-- flags: allow-oom
-- Opens this queue's mailbox stream if args.open is 1, or else closes it.
-- Returns "done", "unchanged", "too_many" if the realm has all that it may, or "unread" if the
-- stream still has entries.
local enter = require('access/enter')
local epochs = require('base/epochs')
local mailbox_streams = require('jobs/mailbox_streams')
local wakeup = require('queue/wakeup')

local MOST_OPEN = 1000

local refusal = enter('administer')
if refusal then
  return refusal
end

if mailbox_streams.is_open() == (args.open == '1') then
  return 'unchanged'
elseif args.open ~= '1' and redis.call('XLEN', keys.mailbox) > 0 then
  return 'unread'
elseif args.open ~= '1' then
  redis.call('HDEL', keys.mailbox_streams, args.queue)
  redis.call('UNLINK', keys.mailbox)
elseif redis.call('HLEN', keys.mailbox_streams) >= MOST_OPEN then
  return 'too_many'
else
  mailbox_streams.open()
  wakeup.add_route(args.queue, '') -- So that the queue is listed, even if it has never had a job.
  wakeup.wake(keys.new_route)
end
epochs.count_change()
return 'done'
