-- Says what has become of deliveries.
--
-- KEYS    the outbox
-- ARGV    its limits, then ids
-- Result  for each id: its state, its JSON, why it is parked or its endpoint's trouble, and '1' if it
--         is in its queue

local found = {}
for i = 3, #ARGV do
  local id, state, note = ARGV[i], 'delivered', false
  local place = redis.call('HGET', PLACES, id)
  if place then
    note = redis.call('HGET', ERRORS, id)
    state = note and 'parked' or 'waiting'
    note = note or redis.call('HGET', TROUBLES, (split_place(place)))
  elseif redis.call('ZSCORE', DISCARDED, id) then
    state = 'discarded'
  end
  found[#found + 1] = state
  found[#found + 1] = place and redis.call('HGET', DELIVERIES, id) or ''
  found[#found + 1] = note or ''
  found[#found + 1] = place and redis.call('ZSCORE', QUEUES, place) and '1' or '0'
end
return found
