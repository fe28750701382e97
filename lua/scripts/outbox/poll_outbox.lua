-- flags: allow-oom
-- One round of an outbox relay: it confirms the outputs that it has delivered, and takes those that
-- are due.
-- The rest of ARGV is triples: a channel, the last number that was delivered, and how many
-- milliseconds the rest of the channel waits.
--   args.take  "due"; "all", which adds the channels that wait or that another relay has taken; or
--              one channel. Only the last form takes a large body, and then only one.
-- Returns {milliseconds until more is due or -1, the queues whose timers are due, {channel,
-- "<number><output>", ...} for each channel taken, {digest, body, ...} for the bodies of those
-- outputs that are stored apart, 1 if a stored schedule is due}. A channel whose first output is
-- too large has no outputs there.
local enter = require('access/enter')
local epochs = require('base/epochs')
local outbox = require('outbox/outbox')
local partition = require('base/partition')
local shared_values = require('base/shared_values')
local split_channels = require('outbox/split_channels')

local OUTPUTS_PER_CALL = 500
local BYTES_PER_CALL = 1024 * 1024
local QUEUES_PER_CALL = 20
-- For this long, no other relay takes a channel. Two would do no harm, so this only saves work.
local DELIVER_WITHIN = 2000
local BYTES_PER_MILLISECOND = 1000
-- A channel that is put off for longer than this was put off by a clock that has been set back.
local LONGEST_HOLD = 120 * 1000

local refusal = enter('member')
if refusal then
  return refusal
end

for i = args.rest, #ARGV, 3 do
  outbox.confirm(ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]))
end

if not split_channels.step() then
  return { 0, {}, {}, {}, 0 }
end
outbox.restore_channels(OUTPUTS_PER_CALL)

local now = partition.integer(partition.now)
local is_round = args.take == 'due' or args.take == 'all'

local function channels_between(earliest, latest)
  return redis.call('ZRANGEBYSCORE', keys.channels, earliest, latest, 'LIMIT', 0, OUTPUTS_PER_CALL)
end

local channels = { outbox.has(args.take) and args.take or nil }
if is_round then
  channels = channels_between('-inf', args.take == 'all' and '+inf' or now)
  if #channels == 0 then
    channels = channels_between(partition.integer(partition.now + LONGEST_HOLD), '+inf')
  end
end

-- `size` counts the bytes of the reply. A large body is taken only for one channel, and is left out
-- of the count, so that it travels once for all the outputs that have it.
local bodies, has_body, size, has_large_body = {}, {}, 0, false

-- Adds a body to the reply. If the body is too large for this call, returns its size instead.
local function add_body(digest)
  local body_size, is_large = outbox.body_size(digest)
  if is_large and (is_round or has_large_body) then
    return body_size
  elseif body_size == 0 then
    epochs.record_loss()
  else
    bodies[#bodies + 1], bodies[#bodies + 2] = digest, shared_values.get(keys.outbox_bodies, digest)
  end
  has_body[digest], has_large_body = true, has_large_body or is_large
  size = size + (is_large and 0 or body_size)
end

-- Returns a channel with up to `share` of its outputs, and how long its delivery may take.
local function take(channel, share)
  local batch, number = { channel }, ''
  while #batch <= share and size < BYTES_PER_CALL do
    local numbered = outbox.next(channel, number)
    if not numbered then
      break
    end
    local digest
    number, digest = outbox.split(numbered)
    local size_left_out = digest ~= '' and not has_body[digest] and add_body(digest)
    if size_left_out then
      return batch, DELIVER_WITHIN + math.floor(size_left_out / BYTES_PER_MILLISECOND)
    end
    batch[#batch + 1], size = numbered, size + #numbered
  end
  return batch, DELIVER_WITHIN
end

local taken, share = {}, math.floor(OUTPUTS_PER_CALL / math.max(#channels, 1))
for _, channel in ipairs(channels) do
  if size >= BYTES_PER_CALL then
    break
  end
  local batch, hold = take(channel, share)
  taken[#taken + 1] = outbox.has(channel) and batch or nil
  if is_round then
    outbox.confirm(channel, '', hold)
  end
end

local function first_score(key)
  return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local next_tick = first_score(keys.schedule_ticks)
local due = math.min(first_score(keys.channels), first_score(keys.agendas), next_tick)
return {
  due == math.huge and -1 or math.max(0, due - partition.now),
  redis.call('ZRANGEBYSCORE', keys.agendas, '-inf', now, 'LIMIT', 0, QUEUES_PER_CALL),
  taken, bodies, next_tick <= partition.now and 1 or 0,
}
