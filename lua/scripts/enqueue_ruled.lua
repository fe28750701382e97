-- Enqueues jobs with flow control.
local inputs = require('inputs')
local partition = require('partition')

return require('enqueue')(require('flow'), function()
  local scope = inputs.unreadable(args.after)
  return scope and partition.demand('read', scope)
end)
