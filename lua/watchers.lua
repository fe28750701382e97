-- Clients that wait for jobs. They are given only a hint, and also poll, so a failure is ignored.
-- A watcher whose name starts with "+" is told of every change, and any other only of the end.
local watchers = {}

local BYTES_KEPT = 1024

function watchers.add(id, watcher)
  local listed = redis.call('HGET', keys.watchers, id) or ''
  if not string.find(listed, ' ' .. watcher, 1, true) then
    redis.call('HSET', keys.watchers, id, string.sub(listed, -BYTES_KEPT) .. ' ' .. watcher)
  end
end

function watchers.tell(ids, is_final)
  if redis.call('EXISTS', keys.watchers) == 0 then
    return
  end
  local listed = redis.call('HMGET', keys.watchers, unpack(ids))
  for i = 1, #ids do
    for watcher in string.gmatch(listed[i] or '', is_final and '[^%s+]+' or '%+(%S+)') do
      redis.pcall('SPUBLISH', keys.meta .. ':' .. watcher, ids[i])
    end
  end
  if is_final then
    redis.call('HDEL', keys.watchers, unpack(ids))
  end
end

return watchers
