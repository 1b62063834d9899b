-- Parks deliveries that have waited too long. A command or an offer for a device is set aside, since
-- it may do harm when it comes late. Everything else is parked in place.
--
-- KEYS    the outbox
-- ARGV    its limits, the endpoint, how long is too long in ms, the reason, the most to park, the
--         place after which to start (blank for the front)
-- Result  {how many there were, the last one's place}

local endpoint, age, reason, most, after = unpack(ARGV, 3, 7)

run_even_when_full(STATE)
local first = after == '' and '[' .. endpoint .. ' ' or '(' .. after
local last = string.format('(%s %016d', endpoint, math.max(micros - age * 1000, 0))
local ids, places = range(first, last, most)
for _, id in ipairs(ids) do
  park(id, reason, endpoint ~= 'mqtt' or string.find(redis.call('HGET', DELIVERIES, id), '"source":{"rule"', 1, true))
end
trim_parked()
return { #places, places[#places] or after }
