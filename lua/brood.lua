-- Settles a job as succeeded, and admits the jobs that its run enqueued: both or neither.
-- Its report is fields: the job's own report, and then the outputs.
local clearance = require('clearance')
local fields = require('fields')
local moves = require('moves')
local partition = require('partition')
local post = require('post')
local settle = require('settle')

-- The first grant that the caller lacks for these outputs.
local function lacking(text)
  local read = fields.reader(text)
  read()
  for output in read do
    local grant = clearance.lacking(post.parse(output))
    if grant then
      return grant
    end
  end
end

-- Returns a reason if it is refused.
return function(id, pact, order, text)
  local settled = settle(pact, order.retainer, 'succeeded', '', order.number >= 0 and order.number)
  if not settled then
    return 'generation'
  elseif partition.demand('execute') then
    return 'denied'
  end
  local grant = partition.principal and lacking(text)
  if grant then
    -- It cannot succeed without its jobs, and another attempt would fare no better.
    moves.add(id, pact, settle(pact, pact.state.retainer, 'failed', 'denied ' .. grant))
    moves.flush()
    return 'denied'
  end
  local read = fields.reader(text)
  -- First, so that a child can have the unique key that its parent had.
  moves.add(id, pact, settled, read())
  moves.flush()
  for output in read do
    post.route(output)
  end
end
