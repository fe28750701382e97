-- flags: allow-oom
-- Replaces the value of the limit args.name, or holds the limit.
--   args.action    "set" or "hold"
--   args.value     for "set", the kind and the new value, or nothing for the declared value. For
--                  "hold", the milliseconds, of which 0 ends a hold.
--   args.key       the key to hold, or empty for all
--   args.declared  "<kind> <value> <burst>" if the caller's code has the limit, or else empty
-- Returns "done", "unknown", or the limit's kind if the new value is of the other kind.
local enter = require('access/enter')
local epochs = require('base/epochs')
local limit_settings = require('flow_control/limit_settings')
local limit_terms = require('flow_control/limit_terms')
local limit_waiters = require('flow_control/limit_waiters')
local outbox = require('outbox/outbox')
local wakeup = require('queue/wakeup')

-- A handler holds a limit when a service has refused it, so a worker's grant is enough for that.
local refusal = enter(args.action == 'hold' and 'worker' or 'administer', '*')
if refusal then
  return refusal
end

local kind, declared, burst, replacement = limit_settings.read(args.name)
if not kind then
  kind, declared, burst = string.match(args.declared, '^(%l) (%S+) (%S+)$')
  if not kind then
    return 'unknown'
  end
end

if args.action == 'set' then
  local new_kind
  new_kind, replacement = string.match(args.value, '^(%l?)(.*)$')
  if new_kind ~= '' and new_kind ~= kind then
    return kind
  end
end
epochs.count_change()
limit_settings.write(args.name, kind, declared, burst, replacement or '')
if args.action == 'hold' and args.value ~= '0' then
  limit_settings.hold(args.name, args.key, tonumber(args.value))
  return 'done'
elseif args.action == 'hold' then
  limit_settings.end_hold(args.name, args.key)
end

-- The limit's waiters may now be able to start sooner, in any queue that has work.
local is_told = {}
for _, route in ipairs(redis.call('SMEMBERS', keys.routes)) do
  local queue = wakeup.queue_of_route(route)
  if not is_told[queue] then
    is_told[queue] = true
    outbox.send(limit_waiters.recheck_output(queue, limit_terms.prefix(kind, args.name), ''))
  end
end
return 'done'
