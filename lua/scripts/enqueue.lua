-- Enqueues jobs without flow control. It is apart so that it declares and loads much less.
local admit = require('admit')
local enqueue = require('enqueue')

return enqueue(admit.plain)
