-- Stores a session. It does so even when Redis is full, so that somebody can sign in and mend that.
--
-- KEYS    the session
-- ARGV    its JSON, its lifetime in milliseconds

redis.call('DEL', KEYS[1])
return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
