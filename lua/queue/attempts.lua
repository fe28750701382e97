-- The attempt history of a job or a process: its latest earlier states, oldest first. In the hash
-- `history`, each is "<length> <state>\n<stored report>".
local entries = require('queue/entries')
local reports = require('queue/reports')

local attempts = {}

local HISTORY_LENGTH = 25

-- Returns the states in a stored history, which may be false for none.
local function split(history)
  local states, position = {}, 1
  while history and position <= #history do
    local length, start = string.match(history, '^(%d+) ()', position)
    position = start + length
    states[#states + 1] = string.sub(history, start, position - 1)
  end
  return states
end

local function join(states)
  local parts = {}
  for i, text in ipairs(states) do
    parts[i] = #text .. ' ' .. text
  end
  return table.concat(parts)
end

-- Appends a state with its report, and drops the oldest one beyond HISTORY_LENGTH.
function attempts.add(id, text)
  local states = split(redis.call('HGET', keys.history, id))
  states[#states + 1] = entries.with_report(text, reports.share(entries.report(text) or ''))
  if #states > HISTORY_LENGTH then
    reports.release({ entries.stored_report(table.remove(states, 1)) })
  end
  redis.call('HSET', keys.history, id, join(states))
end

-- Returns a history with whole reports.
function attempts.read(id)
  local states = split(redis.call('HGET', keys.history, id))
  for i, text in ipairs(states) do
    states[i] = entries.with_report(text, entries.report(text))
  end
  return join(states)
end

-- Returns the whole report of the latest attempt that has one, or an empty string.
function attempts.last_report(id)
  local states = split(redis.call('HGET', keys.history, id))
  for i = #states, 1, -1 do
    local report = entries.report(states[i]) or ''
    if report ~= '' then
      return report
    end
  end
  return ''
end

-- Deletes the histories of `ids`. Returns how many of their states it had to read.
function attempts.drop(ids)
  local stored_reports = {}
  if redis.call('EXISTS', keys.reports) == 1 then
    for _, history in ipairs(redis.call('HMGET', keys.history, unpack(ids))) do
      for _, text in ipairs(split(history)) do
        stored_reports[#stored_reports + 1] = entries.stored_report(text)
      end
    end
    reports.release(stored_reports)
  end
  redis.call('HDEL', keys.history, unpack(ids))
  return #stored_reports
end

-- Records that an operator has discarded a process's inputs from the position `first` to `last`.
-- The state has no field for that, so the range and the method are in place of a sequence number.
function attempts.add_discard(process, first, last, method, now)
  local discard = entries.change(entries.NEW, {
    generation = process.generation, cause = 'discarded', ended_at = now,
    ticket = string.format('%d %d %s', first, last, method),
  })
  attempts.add(process.id, entries.with_report(discard.text, ''))
end

return attempts
