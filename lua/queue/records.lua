-- The record of a queue entry: what does not change about a job or a process while it is queued.
-- transit_redis/core/job_records.py reads the same format, and docs/reference/storage.md describes
-- it.
-- In the hash `pacts`, a record is "<header>\n<admitted at>\n<payload>". For a job with flow
-- control, "\t<key>\t<unique key>\t<rate key>" follows the time. The preamble is all that comes
-- before the payload. A batch shares its header, so each distinct header is parsed once in a call.

local records = {}

local SPEC = '^([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t'
local PREAMBLE = '^[^\n]*\n%d+[^\n]*\n'
local BY_NAME = '\t{"by_name":{'
local SMALL_RECORD = 128
local LONGEST_METRIC_NAME = 200

local TAB = 9

local specs = {}

-- Whether a header is that of a job by name whose declaration has not been applied.
function records.is_by_name(header)
  return string.find(header, BY_NAME, 1, true)
end

local function parse_spec(header)
  local task, priority, start, expires, keep, once, rules = string.match(header, SPEC)
  local spec = {
    task = task or '', priority = tonumber(priority) or 0, start = start or '',
    expires = expires or '', keep = tonumber(keep), once = once, is_corrupt = not task,
    process = string.find(header, '^process:') ~= nil, is_by_name = records.is_by_name(header),
    owner = string.match(task or '', '^process:.*\30(.*)$'),
  }
  spec.shared = spec
  local limit, interval, dependency_count, debounced, allow_failed, has_limits, latest_start =
    string.match(rules or '', '^(%d+) (%d+) (%d+) (%d) (%d) ?(%d?) ?(%+?%d*)$')
  if limit then
    spec.flow_control = { __index = spec }
    spec.limit, spec.dependency_count = tonumber(limit), tonumber(dependency_count)
    spec.interval = interval ~= '0' and tonumber(interval)
    spec.debounced, spec.allow_failed = debounced == '1', allow_failed == '1'
    spec.has_limits, spec.latest_start = has_limits == '1', latest_start
    spec.is_throttled = spec.interval or spec.has_limits
  end
  return spec
end

-- Returns the named fields of a record's header, or of a header alone. Jobs with the same header
-- get the same table.
function records.shared_spec(record)
  -- A pattern takes some 50 instructions a character, and this is done for every job.
  local header = string.sub(record, 1, (string.find(record, '\n', 1, true) or 0) - 1)
  local spec = specs[header]
  if not spec then
    spec = parse_spec(header)
    specs[header] = spec
  end
  return spec, #header
end

-- Adds the keys in a line of keys to a shared spec. Neighbours with the same keys get one table.
local function with_keys(spec, line)
  if line ~= spec.last_line then
    local first = string.find(line, '\t', 1, true) or #line + 1
    local second = string.find(line, '\t', first + 1, true) or #line + 1
    spec.last_line, spec.last_own = line, setmetatable({
      key = string.sub(line, 1, first - 1), unique_key = string.sub(line, first + 1, second - 1),
      rate_key = string.sub(line, second + 1),
    }, spec.flow_control)
    if spec.has_limits then -- See flow_control/limit_terms.lua.
      local own = spec.last_own
      own.rate_key, own.limiters, own.limit_terms =
        string.match(own.rate_key, '^([^\29]*)([^\28]*)\28?(.*)$')
    end
  end
  return spec.last_own
end

-- Like records.shared_spec. Only a job with flow control has the field `flow_control`, and then it
-- has keys of its own too.
function records.spec(record)
  local spec, length = records.shared_spec(record)
  if not spec.flow_control then
    return spec
  end
  local tab = string.find(record, '\t', length + 1, true) or #record
  local newline = string.find(record, '\n', length + 2, true) or 0
  return with_keys(spec, string.sub(record, tab + 1, math.max(newline - 1, 0)))
end

-- Returns the unique key of a job with flow control, more quickly than records.spec if it has none.
-- `header_length` is as records.shared_spec gives it, and `key` is the job's key.
function records.unique_key(record, header_length, key)
  local tab = string.find(record, '\t', header_length + 1, true) or #record
  return string.byte(record, tab + #key + 2) == TAB and '' or records.spec(record).unique_key
end

function records.admitted_at(record)
  return tonumber(string.match(record, '^[^\n]*\n(%d+)') or 0)
end

-- Returns the latest instant at which a job may start, or nil. There is none for going on with an
-- attempt, nor for undo steps.
function records.deadline(spec, record, entry)
  if spec.expires == '' or entry.run > 1 or entry.began_at > 0 or entry.phase == 'undoing' then
    return nil
  end
  local relative = string.match(spec.expires, '^%+(%d+)')
  return relative and relative + records.admitted_at(record) or tonumber(spec.expires)
end

-- Returns a record with another deadline, which is an instant, or nil for none.
function records.with_deadline(record, deadline)
  local before, after = string.match(record, '^([^\t]*\t[^\t]*\t[^\t]*\t)[^\t]*(.*)$')
  return before .. (deadline and string.format('%d', deadline) or '') .. after
end

-- Returns the instant by which a job with `debounce_max` must be due, or nil for any other job.
function records.latest_start(spec, record)
  local relative = string.match(spec.latest_start, '^%+(%d+)')
  return relative and relative + records.admitted_at(record) or tonumber(spec.latest_start)
end

-- Returns the preamble of a job with `debounce_max`, with another start and another latest start.
function records.with_starts(preamble, start, latest_start)
  local before, between, after = string.match(preamble,
    '^([^\t]*\t[^\t]*\t)[^\t]*(\t[^\t]*\t[^\t]*\t[^\t]*\t[^\t]* )[^\t]*(.*)$')
  return before .. start .. between .. string.format('%d', latest_start) .. after
end

-- Returns a header's task, and whether the header has neither a priority nor a start. It costs a
-- plain enqueue much less than records.spec would.
function records.task_and_is_plain(header)
  local task, tabs = string.match(header, '^([^\t]*)(\t?\t?\t?)')
  return task, tabs == '\t\t\t'
end

-- Returns the task of a record or of a header.
function records.task(record)
  return string.match(record, '^[^\t\n]*')
end

-- The name under which the metrics count an entry: its task, or the class of a process.
function records.metric_name(record)
  return string.match(record, '^process:[^#\t]*')
    or string.match(string.sub(record, 1, LONGEST_METRIC_NAME), '^[^\t\n]*')
end

-- The principal that owns a process, from its task or from the name of that task's wait list.
function records.owner(task)
  return string.match(task, '\30(.*)$')
end

function records.header(record)
  return string.match(record, '^[^\n]*')
end

-- Returns the two lines of a record's preamble. A plain search is much faster than a pattern.
function records.split_preamble(record)
  local first = string.find(record, '\n', 1, true) or #record + 1
  return string.sub(record, 1, first - 1),
    string.sub(record, first + 1, (string.find(record, '\n', first + 1, true) or 0) - 1)
end

-- For a job with flow control. Returns its header, its record as far as its keys, and its time of
-- admission, which is -1 if it cannot be read.
function records.split_before_keys(record)
  local newline = string.find(record, '\n', 1, true) or #record
  local tab = string.find(record, '\t', newline, true) or #record
  return string.sub(record, 1, newline - 1), string.sub(record, 1, tab),
    tonumber(string.sub(record, newline + 1, tab - 1)) or -1
end

function records.join_preamble(header, admission)
  return header .. '\n' .. admission .. '\n'
end

function records.preamble(record)
  return string.match(record, PREAMBLE) or record
end

-- Cuts the payloads off these records. A small payload is not worth a write.
function records.drop_inline_payloads(ids)
  local stored, shorter = redis.call('HMGET', keys.pacts, unpack(ids)), {}
  for i = 1, #ids do
    local record = stored[i] or ''
    local preamble = #record > SMALL_RECORD and string.match(record, PREAMBLE)
    if preamble then
      shorter[#shorter + 1], shorter[#shorter + 2] = ids[i], preamble
    end
  end
  if #shorter > 0 then
    redis.call('HSET', keys.pacts, unpack(shorter))
  end
end

-- Returns the payload in a record. That is empty if the payload is stored apart, or was dropped.
function records.inline_payload(record)
  return string.sub(record, #(string.match(record, PREAMBLE) or record) + 1)
end

-- Whether an unfinished job still has its payload, which Redis may have evicted if it is large.
function records.has_payload(id, record)
  return records.inline_payload(record) ~= '' or redis.call('HEXISTS', keys.blobs, id) == 1
end

-- Makes a record up to its payload. `number` is the time of admission, except in an activation.
function records.new_preamble(header, number)
  return header .. string.format('\n%d\n', number)
end

-- Returns a function that makes the preamble of a job with flow control, whose client sends a line
-- of keys before the payload. That function returns the preamble, the payload without that line,
-- and the job's spec.
function records.controlled_preambles(header, now)
  local start, spec = header .. string.format('\n%d\t', now), records.shared_spec(header)
  return function(keys_and_payload)
    local newline = string.find(keys_and_payload, '\n', 1, true)
    local line = string.sub(keys_and_payload, 1, newline - 1)
    return start .. line .. '\n', string.sub(keys_and_payload, newline + 1), with_keys(spec, line)
  end
end

-- Makes the record of a process's entry. `owner` is a principal, or empty.
function records.for_process(task, owner, now)
  return task .. (owner ~= '' and '\30' .. owner or '')
    .. string.format('\t\t\t\t\t\t\t\n%d\n', now)
end

-- Whether a record ends where its payload would start. A large payload is in the hash `blobs`.
function records.lacks_payload(record)
  local first = string.find(record, '\n', 1, true)
  return first and string.find(record, '\n', first + 1, true) == #record
end

-- Returns a record with its payload.
function records.with_payload(id, record)
  if records.lacks_payload(record) then
    return record .. (redis.call('HGET', keys.blobs, id) or '')
  end
  return record
end

return records
