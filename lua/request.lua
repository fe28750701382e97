-- Replay safety. A sender has one request in flight, and its guard holds the last one's reply.
local guards = require('guards')
local partition = require('partition')

local request = {}

local sequence = tonumber(args.sequence)

-- Unique to this request. Job ids and retainers are made from it.
request.identity = string.format('%s%06x', args.sender, sequence)

-- In place of partition.enter for a mutation. Returns a refusal; or nil and the first reply, if
-- this is a repeat; or nothing.
function request.enter(right, scope)
  local refusal = partition.enter(right, scope)
  if refusal then
    return refusal
  end
  local last, digest, reply = guards.read(args.sender)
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
  elseif digest ~= args.digest then
    return partition.refuse('conflict', 'request')
  end
  return nil, reply
end

function request.remember(reply)
  guards.write(args.sender, sequence, args.digest, reply, args.horizon - partition.now)
  return reply
end

return request
