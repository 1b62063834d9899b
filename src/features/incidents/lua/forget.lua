-- Forgets some of the resolved incidents that are too old or too many.
--
-- KEYS    the resolved, the records
-- ARGV    how long they are kept, and how many

local resolved, records = unpack(KEYS)
local excess = math.max(redis.call('ZCOUNT', resolved, '-inf', now - ARGV[1]), redis.call('ZCARD', resolved) - ARGV[2])
if excess > 0 then
  local ids = redis.call('ZRANGE', resolved, 0, math.min(excess, 500) - 1)
  redis.call('ZREM', resolved, unpack(ids))
  redis.call('HDEL', records, unpack(ids))
end
