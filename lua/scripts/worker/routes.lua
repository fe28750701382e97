-- flags: allow-oom keeps-format
-- Lists the routes, which say which queues are active and for which tasks: see queue/routes.lua.
--   args.known    the version that the caller last saw
--   args.pass_on  1 if the caller has taken the wake-up for a new route. If the routes are news to
--                 it, the wake-up is left for the next runner, and so reaches all the idle ones.
--   args.right    only the queues on which the caller has this right are listed
-- Returns {the instance id, the version, the routes, 1 if any mailbox stream is open}, or nil if
-- the caller is up to date.
local caller = require('access/caller')
local enter = require('access/enter')
local outage_grace = require('lease/outage_grace')
local partition = require('base/partition')
local routes = require('queue/routes')
local wakeup = require('queue/wakeup')

local refusal = enter('member')
if refusal then
  return refusal
end

outage_grace.note_worker()
local has_mailboxes = redis.call('EXISTS', keys.mailbox_streams)
local version = table.concat({
  partition.instance_id, routes.version(), has_mailboxes,
  partition.principal and redis.call('HGET', keys.meta, 'grant_changes') or 0,
}, ' ')
if args.known == version then
  return false
elseif args.pass_on == '1' then
  wakeup.wake(keys.new_route)
end

local allowed = {}
for _, route in ipairs(redis.call('SMEMBERS', keys.routes)) do
  if caller.may(args.right, 'queue:' .. wakeup.queue_of_route(route)) then
    allowed[#allowed + 1] = route
  end
end
return { partition.instance_id, version, allowed, has_mailboxes }
