-- flags: allow-oom
-- Writes something, for a WAIT on the same connection to wait for.
if redis.call('EXISTS', keys.meta) == 0 then
  return redis.error_reply('the partition is not there')
end
return redis.call('HINCRBY', keys.meta, 'marks', 1)
