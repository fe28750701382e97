-- Enqueues jobs without flow control. It is apart so that it declares and loads much less.
return require('enqueue')(require('admit').plain)
