-- Adds, replaces or removes an entry of the audit trail, and drops the entries that are too old or too many.
--
-- KEYS    the trail
-- ARGV    the entry's time in microseconds, its JSON as it is stored and as it is to be (either may be blank),
--         the retention in milliseconds, the most entries

local trail, at, old, new = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

-- A removal comes first, so that this also runs when Redis is full. An operator can then still delete something.
redis.call('ZREM', trail, old)
if new ~= '' then
  redis.call('ZADD', trail, at, new)
end
-- A request that is refused must not push an entry out, so only a completed one trims.
if old ~= '' and new ~= '' then
  redis.call('ZREMRANGEBYSCORE', trail, '-inf', string.format('%d', micros - ARGV[4] * 1000))
  redis.call('ZREMRANGEBYRANK', trail, 0, -ARGV[5] - 1)
end
