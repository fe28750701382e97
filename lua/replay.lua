-- Replay safety. A sender has one request in flight, and its guard holds the last one's reply.
--   args.installation, args.horizon  which installation a request is for, and until when
local guards = require('guards')
local partition = require('partition')

-- `sequence` and `digest` are a request's, and the rest is what guards.parse made of its sender's
-- guard. Returns a refusal; or nil and the first reply, if this is a repeat; or nothing.
return function(sequence, digest, last, last_digest, reply)
  if not last then
    guards.notice_loss()
  end
  if args.installation ~= '' and args.installation ~= partition.installation then
    return partition.refuse('reinstalled')
  elseif partition.now > tonumber(args.horizon) then
    return partition.refuse('horizon')
  elseif not last or last < sequence then
    return nil
  elseif last > sequence then
    return partition.refuse('superseded')
  elseif digest ~= last_digest then
    return partition.refuse('conflict', 'request')
  end
  return nil, reply
end
