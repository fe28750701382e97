-- Moves an entry that has nothing more to wait for to the index that it belongs in now.
-- Neighbours that share a state are moved as one version. They share a ticket too, for as long as
-- their ids keep them in order. Call transition.flush afterwards.
local entries = require('queue/entries')
local indexes = require('queue/indexes')
local transition = require('queue/transition')

local last_id, last_entry, last_spec, last_queued

return function(id, entry, spec)
  -- Of a job's own keys, only those of its rate and its limits matter here.
  spec = spec.is_throttled and spec or spec.shared
  if entry ~= last_entry or spec ~= last_spec
    or (last_queued.ticket ~= '' and id < last_id) then
    local place, ticket = indexes.choose(entry.state, spec, entry.crashes, '', entry.began_at > 0)
    last_entry, last_spec = entry, spec
    last_queued = entries.change(entry, { place = place, ticket = ticket })
  end
  last_id = id
  transition.add(id, entry, last_queued)
end
