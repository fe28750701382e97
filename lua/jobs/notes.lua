-- A job's note and its alias, which callers attach to the job for as long as it is kept. In the
-- hash `notes`, "<id>" has the note, "<id>=" has the alias, and "=<alias>" has the job's id.
local entries = require('queue/entries')
local finished_jobs = require('jobs/finished_jobs')
local netstring = require('base/netstring')
local partition = require('base/partition')

local notes = {}

-- Returns the job's record, or a false value if there is no such job.
function notes.job(id)
  local record, entry = finished_jobs.read(id)
  return entries.is_readable_job(record, entry, partition.now) and record
end

function notes.alias_of(id)
  return redis.call('HGET', keys.notes, id .. '=')
end

function notes.job_with_alias(alias)
  return redis.call('HGET', keys.notes, '=' .. alias)
end

function notes.drop_alias(id)
  local alias = notes.alias_of(id)
  if alias then
    redis.call('HDEL', keys.notes, id .. '=', '=' .. alias)
  end
end

-- Replaces the job's alias, and takes the new alias from any other job that has it.
function notes.give_alias(id, alias)
  notes.drop_alias(id)
  notes.drop_alias(notes.job_with_alias(alias) or id)
  redis.call('HSET', keys.notes, id .. '=', alias, '=' .. alias, id)
end

-- Like notes.give_alias, for new jobs that each get another alias.
function notes.give_aliases(ids, aliases)
  local names, fields = {}, {}
  for i = 1, #ids do
    local id, alias = ids[i], aliases[i]
    names[i] = '=' .. alias
    fields[4 * i - 3], fields[4 * i - 2] = id .. '=', alias
    fields[4 * i - 1], fields[4 * i] = names[i], id
  end
  for _, earlier in ipairs(redis.call('HMGET', keys.notes, unpack(names))) do
    if earlier then
      notes.drop_alias(earlier)
    end
  end
  redis.call('HSET', keys.notes, unpack(fields))
end

-- Returns a job's note and alias as one string, or a false value if it has neither.
function notes.pack(id)
  local note, alias = redis.call('HGET', keys.notes, id), notes.alias_of(id)
  return (note or alias) and netstring.join({ note or '', alias or '' })
end

-- Gives a job what notes.pack returned, unless the job has been given a note or an alias since.
function notes.unpack(id, packed)
  local read = netstring.reader(packed)
  local note, alias = read(), read()
  if note ~= '' then
    redis.call('HSETNX', keys.notes, id, note)
  end
  if alias ~= '' and not notes.alias_of(id) and not notes.job_with_alias(alias) then
    notes.give_alias(id, alias)
  end
end

function notes.drop(ids)
  local fields, count = {}, #ids
  for i = 1, count do
    fields[i] = ids[i] .. '='
  end
  for _, alias in ipairs(redis.call('HMGET', keys.notes, unpack(fields))) do
    if alias then
      count = count + 1
      fields[count] = '=' .. alias
    end
  end
  redis.call('HDEL', keys.notes, unpack(fields))
  redis.call('HDEL', keys.notes, unpack(ids))
end

return notes
