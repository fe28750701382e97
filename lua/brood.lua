-- Settles a job as succeeded, and admits the jobs that its run enqueued: both or neither.
-- Its report is fields: the job's own report, and then the outputs.
local fields = require('fields')
local moves = require('moves')
local post = require('post')
local settle = require('settle')

-- Returns a reason if it is refused.
return function(id, pact, order, text)
  local settled = settle(pact, order.retainer, 'succeeded', '', order.number >= 0 and order.number)
  if not settled then
    return 'generation'
  end
  local read = fields.reader(text)
  -- First, so that a child can have the unique key that its parent had.
  moves.add(id, pact, settled, read())
  moves.flush()
  for output in read do
    post.route(output)
  end
end
