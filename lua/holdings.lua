-- Claimed pacts as a reply: a list of {state, ids, records}, one for each run that shares a state.
local pacts = require('pacts')
local visits = require('visits')

local holdings = { batches = {}, ids = {} }

local batch, size, total = {}, 0, 0

function holdings.add(id, pact, record)
  if pact.text ~= batch[1] then
    batch, size = { pact.text, {}, {} }, 0
    holdings.batches[#holdings.batches + 1] = batch
  end
  size, total = size + 1, total + 1
  batch[2][size], batch[3][size], holdings.ids[total] = id, record, id
end

-- A large payload is stored apart, and its record ends where the payload would start.
function holdings.with_payload(id, record, inputs)
  if pacts.spec(record).process then
    return visits.record(id, record, inputs)
  elseif string.find(record, pacts.PREAMBLE .. '$') then
    return record .. (redis.call('HGET', keys.blobs, id) or '')
  end
  return record
end

-- Finds again what the request `identity` claimed, as far as it still holds it.
function holdings.recall(identity, ids_text, with_records)
  for id in string.gmatch(ids_text, '%S+') do
    local pact = pacts.of(id)
    if pact.state.retainer == pact.generation .. '.' .. identity then
      local record = with_records and redis.call('HGET', keys.pacts, id)
      holdings.add(id, pact, record and holdings.with_payload(id, record, 1) or '')
    end
  end
end

return holdings
