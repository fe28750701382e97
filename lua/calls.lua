-- Replies to clients' calls. A call is "waiting <keep> <watchers>", and then "done <outcome>".
local partition = require('partition')

local calls = {}

local WATCHERS_BYTES = 1024

function calls.open(id, keep)
  redis.call('HSET', keys.calls, id, string.format('waiting %d ', keep))
end

-- Returns the outcome; true if there is none yet; or nil if there is no such call.
function calls.read(id, watcher)
  local call = redis.call('HGET', keys.calls, id) or ''
  local head, watchers = string.match(call, '^(waiting %d+ )(.*)$')
  if head and watcher ~= '' and not string.find(watchers, watcher, 1, true) then
    watchers = string.sub(watchers, -WATCHERS_BYTES) .. ' ' .. watcher
    redis.call('HSET', keys.calls, id, head .. watchers)
  end
  local expiry = tonumber(redis.call('ZSCORE', keys.call_expiries, id) or '')
  return head ~= nil or (expiry and partition.now < expiry and string.match(call, '^done (.*)$'))
end

function calls.sweep(now, limit)
  return require('expire')(keys.call_expiries, now, limit, keys.calls)
end

function calls.answer(id, outcome)
  local call = redis.call('HGET', keys.calls, id) or ''
  local keep, watchers = string.match(call, '^waiting (%d+) (.*)$')
  if not keep then
    return
  end
  redis.call('HSET', keys.calls, id, 'done ' .. outcome)
  redis.call('ZADD', keys.call_expiries, partition.integer(partition.now + keep), id)
  for watcher in string.gmatch(watchers, '%S+') do
    redis.pcall('SPUBLISH', keys.meta .. ':' .. watcher, id)
  end
end

return calls
