-- Enqueues jobs with flow control.
return require('enqueue')(require('flow'))
