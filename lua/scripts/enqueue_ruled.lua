-- Enqueues jobs with flow control.
local enqueue = require('enqueue')
local flow = require('flow')
local inputs = require('inputs')
local partition = require('partition')

return enqueue(flow, function()
  local scope = inputs.unreadable(args.after)
  return scope and partition.demand('read', scope)
end)
