-- flags: allow-oom
-- Sets who must confirm a write.
--   args.wanted  "<replicas> <1 if they and the primary must fsync>".
local partition = require('partition')

return partition.enter('administer', '*')
  or redis.call('HSET', keys.meta, 'durability', args.wanted)
