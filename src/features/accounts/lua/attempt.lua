-- Counts an attempt to sign in, or takes one back.
--
-- KEYS    the counters
-- ARGV    the limit of each counter, then 1 or -1, then the milliseconds for which a counter lasts
-- Result  0, or the milliseconds to wait if a counter is at its limit. Nothing is counted then

local step, window = tonumber(ARGV[#KEYS + 1]), ARGV[#KEYS + 2]

for i, key in ipairs(KEYS) do
  if step > 0 and (tonumber(redis.call('HGET', key, 'count')) or 0) >= tonumber(ARGV[i]) then
    return math.max(redis.call('PTTL', key), 1)
  end
end
-- A removal comes first, so that this also runs when Redis is full.
redis.call('HDEL', KEYS[1], '')
for i, key in ipairs(KEYS) do
  local count = redis.call('HINCRBY', key, 'count', step)
  if count <= 0 or (step < 0 and i == 1) then
    redis.call('DEL', key)
  elseif count == 1 and step > 0 then
    redis.call('PEXPIRE', key, window)
  end
end
return 0
