-- Tells workers that there is work. A notice is only a hint: they also poll.
local notices = {}

-- Leaves a token for one runner or courier that is idle.
function notices.wake(key)
  if redis.call('EXISTS', key) == 0 then
    redis.call('RPUSH', key, '1')
  end
end

-- Routes tell workers which queues to serve.
function notices.add_route(queue, task)
  if redis.call('SADD', keys.routes, queue .. '\t' .. task) == 1 then
    notices.wake(keys.new_route)
  end
end

return notices
