-- Whether a turn may commit: the mirror of transit_redis/core/turns.py. It calls nothing in Redis.
local turns = {}

-- Returns the reason for a refusal, or nil. `input` is 'present', 'withdrawn' or 'missing'.
function turns.refusal(process, proposal, is_holder, input, now)
  if process.status == 'retired' then
    return 'retired'
  elseif not is_holder then
    return 'generation'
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
