-- flags: no-writes
-- Compares what a queue and its partition hold with what their counts say. Each check is a few
-- sizes, however much is stored. Returns how many are missing of each thing, as name and number.
local history = require('history')
local inventory = require('inventory')
local partition = require('partition')

local refusal = partition.enter('read', '*')
if refusal then
  return refusal
end

-- Only a new job in the ready list has no state.
local stateful = redis.call('ZCARD', keys.failed) + inventory.indexed()
local missing = {
  'pacts', history.missing_pacts(),
  'places', inventory.unplaced(),
  'states', stateful - redis.call('HLEN', keys.states),
  'processes', history.missing('processes', keys.processes),
  'process_states', history.missing('processes', keys.process_states),
  'names', history.missing('names', keys.names),
}
for name, number in pairs(inventory.shortfalls()) do
  missing[#missing + 1], missing[#missing + 2] = name, number
end
return missing
