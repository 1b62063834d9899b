-- Renews the caller's leases on endpoints, and takes those that are due.
--
-- KEYS    the outbox
-- ARGV    its limits, a token for new leases, their length, the most to take, then each endpoint that
--         the caller holds and its token
-- Result  {ms until the next is due (-1 for none), deliveries waiting, parked, newly parked, newly
--         dropped, {endpoints taken}}

local token, lease_end, room = ARGV[3], now + ARGV[4], ARGV[5]

run_even_when_full(STATE)
for i = 6, #ARGV, 2 do
  if redis.call('HGET', OWNERS, ARGV[i]) == ARGV[i + 1] then
    redis.call('ZADD', DUE, 'XX', lease_end, ARGV[i])
  end
end

local taken = redis.call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, room)
for _, endpoint in ipairs(taken) do
  redis.call('HSET', OWNERS, endpoint, token)
  redis.call('ZADD', DUE, lease_end, endpoint)
end

local parked, dropped = unpack(redis.call('HMGET', STATE, 'parked', 'dropped'))
redis.call('HDEL', STATE, 'parked', 'dropped')
local next_due = redis.call('ZRANGE', DUE, 0, 0, 'WITHSCORES')[2]
return {
  next_due and math.max(next_due - now, 0) or -1, redis.call('ZCARD', WAITING) + bundled(),
  redis.call('ZCARD', PARKED), tonumber(parked) or 0, tonumber(dropped) or 0, taken,
}
