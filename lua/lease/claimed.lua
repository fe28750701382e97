-- Collects what an exchange has claimed. The reply is a list of {state, the ids joined
-- by spaces, records}, one for each series of entries that share a state. If some of the records
-- lack their payloads, a list of those jobs' ids follows.
--   args.fetches  not empty if the caller reads large payloads itself, from the hash `blobs`
local activation = require('processes/activation')
local entries = require('queue/entries')
local identifiers = require('base/identifiers')
local records = require('queue/records')

local claimed = {}

-- Lua hashes every byte of a string, which takes a millisecond for a megabyte. Up to this size,
-- that costs less than the caller's round trip for the payloads would.
local CARRIED_BYTES = 16 * 1024
local BYTES_PER_CALL = 1024 * 1024
-- What the caller fetches costs Redis much less.
local FETCHED_BYTES_PER_CALL = 4 * 1024 * 1024

-- A batch handler gets the size of batch that it asks for, unless the payloads are larger than
-- this.
local BYTES_PER_HANDLER_CALL = 64 * 1024 * 1024

local batches, batch = {}, {}
-- The ids of the jobs for one call of a batch handler, once the claim has come to those.
local for_one_call
-- The sizes of the activations and large payloads that the reply carries, and of those left out.
local bytes, fetched_bytes = 0, 0
-- The ids whose payloads the caller is to fetch, among the entries that are about to be added.
local left_out

local function append(list, more)
  local size = #list
  for i = 1, #more do
    list[size + i] = more[i]
  end
  return list
end

-- Adds entries that share a state, and keeps the list of their records.
function claimed.add(ids, entry, stored)
  local joined = identifiers.join(ids)
  if for_one_call then
    append(for_one_call, ids)
  end
  if entry.text ~= batch[1] then
    batch = { entry.text, { joined }, stored }
    batches[#batches + 1] = batch
  else
    table.insert(batch[2], joined)
    append(batch[3], stored)
  end
  if left_out then
    batch[4], left_out = append(batch[4] or {}, left_out), nil
  end
end

function claimed.is_empty()
  return not batches[1]
end

-- Returns the reply. Nothing can be added afterwards.
function claimed.batches()
  for _, each in ipairs(batches) do
    local parts = each[2]
    each[2] = type(parts) == 'string' and parts or parts[2] and table.concat(parts, ' ') or parts[1]
  end
  return batches
end

-- Returns a record with its payload, which may be stored apart. The payload of a process is its
-- activation, with at most `inputs` inputs.
local function with_payload(id, record, inputs)
  if records.spec(record).process then
    return activation.record(id, record, inputs)
  end
  return records.with_payload(id, record)
end

-- Returns what to send as the record of a job whose payload is stored apart.
function claimed.count_payload(id, record)
  local length = redis.call('HSTRLEN', keys.blobs, id)
  if args.fetches == '' or length == 0 or bytes + length <= CARRIED_BYTES then
    bytes = bytes + length
    return records.with_payload(id, record)
  end
  left_out, fetched_bytes = left_out or {}, fetched_bytes + length
  left_out[#left_out + 1] = id
  return record
end

-- Returns what to send as the record of a process.
function claimed.count_activation(id, record, inputs)
  local whole = activation.record(id, record, inputs)
  bytes = bytes + #whole - #record
  return whole
end

-- Has the jobs that are added from now on go to one call of their batch handler.
function claimed.begin_handler_call()
  for_one_call = {}
end

-- Returns the ids of the jobs for one call of a batch handler, joined by spaces.
function claimed.handler_call()
  return for_one_call and table.concat(for_one_call, ' ') or ''
end

function claimed.is_full()
  if for_one_call then
    return bytes + fetched_bytes >= BYTES_PER_HANDLER_CALL
  end
  return bytes >= BYTES_PER_CALL or fetched_bytes >= FETCHED_BYTES_PER_CALL
end

-- Collects again the entries that the request `identity` claimed and still holds, from what
-- claimed.to_cache stored. No payload is left out. Returns the ids that the request was refused.
function claimed.recall(identity, cached_reply, with_records)
  local refused_text, ids_text = string.match(cached_reply, '^(.*)|(.*)$')
  local first_of_call, after_mark = string.match(ids_text, '^(%w+)!(.*)$')
  for id in string.gmatch(after_mark or ids_text, '%S+') do
    if id == first_of_call then
      claimed.begin_handler_call()
    end
    local entry = entries.of(id)
    if entry.state.retainer == entries.lease_token(entry.generation, identity) then
      local record = with_records and redis.call('HGET', keys.pacts, id)
      claimed.add({ id }, entry, { record and with_payload(id, record, 1) or '' })
    end
  end
  return refused_text
end

-- Returns the claimed ids joined by spaces, or nil if there are none.
local function joined_ids()
  local ids = {}
  for i, each in ipairs(claimed.batches()) do
    ids[i] = each[2]
  end
  return ids[2] and table.concat(ids, ' ') or ids[1]
end

-- Returns the claimed ids, in order. Nothing can be added afterwards.
function claimed.ids()
  return identifiers.list(joined_ids() or '')
end

-- What the reply cache keeps of an exchange, in two parts: "<refused ids>|" and the claimed ids.
-- If the last of those are for one call of a batch handler, "<its first id>!" ends the first part.
function claimed.to_cache(refused_text)
  local first_of_call = for_one_call and for_one_call[1]
  return refused_text .. (first_of_call and '|' .. first_of_call .. '!' or '|'), joined_ids()
end

return claimed
