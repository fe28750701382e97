-- What a queue has in store, for a runner that is deciding whether to claim or to wait.
local partition = require('partition')
local places = require('places')
local silence = require('silence')

local outlook = {}

local MAX_LINES = 1000

local function first_score(key)
  return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge
end

-- The names of the lines that are not empty, found by jumping from each to the next.
function outlook.lines()
  local names, after = {}, '-'
  while #names < MAX_LINES do
    local member = redis.call('ZRANGEBYLEX', keys.lines, after, '+', 'LIMIT', 0, 1)[1]
    if not member then
      break
    end
    names[#names + 1] = string.match(member, '^[^\1]*')
    after = '[' .. names[#names] .. '\2'
  end
  return names
end

-- {milliseconds until something is claimable outside the lines, or -1 for never; the lines}
function outlook.read()
  if places.is_paused() then
    return { -1, {} }
  end
  local wait = 0
  if redis.call('EXISTS', keys.ready) == 0 then
    local lapse = math.max(first_score(keys.leases) + 1, partition.now + (silence.respite() or 0))
    local due = math.min(first_score(keys.delayed), first_score(keys.throttled), lapse)
    wait = due == math.huge and -1 or math.max(0, due - partition.now)
  end
  return { wait, outlook.lines() }
end

return outlook
