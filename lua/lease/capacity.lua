-- How much work the caller of a claim can take on, and which tasks it knows. A lane is one of the
-- runner's pools of handler slots.
--   args.lanes    "<free> <ahead> <budget>" for each lane: its free handler slots; then how many
--                 more jobs, and how many microseconds of them, it can start soon. A "+" follows if
--                 those may be at-most-once jobs, which the caller marks: see lease/starts.lua.
--   args.catalog  the known tasks, each "\n<task>\t<lane> <cost> <slow> <once> <inputs>". Lane 0
--                 marks a task that the caller lacks. The task "" with lane 1 accepts every job.
--                 <inputs> is how many inputs an activation of a process is to bring. For a batch
--                 handler, " <size> <wait> <retries>" follows: see lease/gathering.lua.
local capacity = {}

local lanes = {}
for free, ahead, budget, marks in string.gmatch(args.lanes, '(%d+) (%d+) (%d+)(%+?)') do
  lanes[#lanes + 1] = {
    free = tonumber(free), ahead = tonumber(ahead), budget = tonumber(budget), marks = marks == '+',
  }
end

local function find(task)
  local _, last = string.find(args.catalog, '\n' .. task .. '\t', 1, true)
  if last then
    local lane, cost, slow, once, inputs, size, wait, retries =
      string.match(args.catalog, '^(%d) (%d+) (%d) (%d) (%d+) ?(%d*) ?(%d*) ?(%d*)', last + 1)
    return {
      lane = lanes[tonumber(lane)], cost = tonumber(cost), slow = slow == '1', once = once,
      inputs = tonumber(inputs),
      batch = size ~= ''
        and { size = tonumber(size), wait = tonumber(wait), retries = tonumber(retries) },
    }
  end
end

local any_task = find('')
local known_tasks = {}

-- Returns what the caller has said of a task, or nil if it has said nothing. The result has no
-- `lane` if the caller lacks the task.
function capacity.known_task(spec)
  local task = spec.task
  known_tasks[task] = known_tasks[task] or find(task)
    or (any_task and any_task.lane and (spec.process and {} or any_task))
  return known_tasks[task]
end

-- Returns how many more jobs of a task may be claimed ahead, after `before` others of the task.
function capacity.left_ahead(known, before)
  local lane = known.lane
  if known.slow then
    return 0
  elseif known.cost == 0 then
    return lane.budget < 0 and 0 or lane.ahead
  end
  return math.max(0, math.min(lane.ahead, math.floor(lane.budget / known.cost) - (before or 0)))
end

-- Returns how many more jobs of a task there is capacity for, if they may be claimed ahead.
function capacity.left_for(known)
  return known.lane.free + capacity.left_ahead(known, known.lane.free)
end

-- Uses up the capacity for `count` jobs, which the caller knows to be there.
function capacity.use(known, count)
  local lane = known.lane
  local at_once = count < lane.free and count or lane.free
  lane.free, lane.ahead = lane.free - at_once, lane.ahead - (count - at_once)
  lane.budget = lane.budget - count * known.cost
end

-- Uses up the capacity for one job. Returns whether there was any, and whether the job is claimed
-- ahead. A job that `needs_handler_slot` must start at once, so it is never claimed ahead.
function capacity.take(known, needs_handler_slot)
  local is_ahead = known.lane.free == 0
  if is_ahead and (needs_handler_slot or capacity.left_for(known) == 0) then
    return false
  end
  capacity.use(known, 1)
  return true, is_ahead
end

-- Uses up the capacity for `count` jobs that are to follow others in their handler slots. The
-- caller knows it to be there.
function capacity.use_ahead(known, count)
  known.lane.ahead, known.lane.budget =
    known.lane.ahead - count, known.lane.budget - count * known.cost
end

-- Turns one free handler slot into capacity for `count` jobs of a batch handler. No other job of
-- the task can be claimed afterwards.
function capacity.open_batch(known, count)
  known.lane = { free = count, ahead = 0, budget = 0 }
end

return capacity
