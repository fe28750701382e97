-- Whether a turn may commit: the mirror of transit_redis/core/turns.py. It calls nothing in Redis.
local turns = {}

-- Each returns the reason for a refusal, or nil.

function turns.standing_refusal(process, standing)
  if process.status == 'retired' then
    return 'retired'
  elseif not standing.is_holder then
    return 'generation'
  elseif not standing.is_permitted then
    return 'denied'
  end
end

-- `input` is 'present', 'withdrawn' or 'missing'.
function turns.refusal(process, proposal, standing, input, now)
  local refusal = turns.standing_refusal(process, standing)
  if refusal then
    return refusal
  elseif process.cutoff > 0 and now >= process.cutoff
    and not (proposal.is_first and now < process.cutoff + process.window) then
    return 'cutoff'
  elseif proposal.turns ~= process.turns then
    return 'revision'
  elseif proposal.position ~= process.consumed + 1 or proposal.position > process.admitted then
    return 'input'
  elseif input == 'missing' then
    return 'lost'
  elseif input ~= proposal.input then
    return 'withdrawn'
  end
end

return turns
