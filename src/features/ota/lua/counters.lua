-- Reads the campaigns' counters, and the lowest score in some of their lists.
--
-- KEYS    the counters, then any sorted sets
-- Result  {the time, {the counters' fields and values}, {each set's lowest score, or false}}

local lowest = {}
for i = 2, #KEYS do
  local score = redis.call('ZRANGE', KEYS[i], 0, 0, 'WITHSCORES')[2]
  lowest[i - 1] = score and tonumber(score) or false
end
return { now, redis.call('HGETALL', KEYS[1]), lowest }
