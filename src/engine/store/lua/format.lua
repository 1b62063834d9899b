-- Stamps the format on an empty Redis, or raises an older stamp, and reads the stamp.
--
-- KEYS    the fleet
-- ARGV    the format version that the caller needs, and its number of partitions
-- Result  {the stored version, the stored number of partitions}

local stored = redis.call('HGET', KEYS[1], 'format')
if not stored then
  redis.call('HSET', KEYS[1], 'format', ARGV[1], 'partitions', ARGV[2])
elseif tonumber(stored) < tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'format', ARGV[1])
end
if tonumber(ARGV[1]) > 1 then
  -- This field says that all timeouts are fixed, and the caller is about to store a learned one.
  redis.call('HDEL', KEYS[1], 'fixed')
end
return redis.call('HMGET', KEYS[1], 'format', 'partitions')
