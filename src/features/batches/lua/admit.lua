-- Enters a loaded batch in the registry, which starts it, or only says whether it could be.
--
-- KEYS    the kept batches, their sizes, the running ones, for a retry the key that names the retry of
--         the earlier batch (or else the first key again), and perhaps an idempotency key
-- ARGV    the id, its size, when it expires (blank only asks), a digest of the request, the most
--         batches that may run, the most devices that all may hold
-- Result  {'admitted', 'retried', 'busy' or 'full', ''}, or {'repeat' or 'mismatch', the id made under the key}

local KEPT, SIZES, RUNNING, RETRIED_BY, IDEMPOTENCY = unpack(KEYS)
local id, size, expires, digest, most_running, most_devices = unpack(ARGV)

for _, old in ipairs(redis.call('ZRANGEBYSCORE', KEPT, '-inf', now, 'LIMIT', 0, 400)) do
  redis.call('ZREM', KEPT, old)
  redis.call('SREM', RUNNING, old)
  redis.call('HINCRBY', SIZES, 'total', '-' .. redis.call('HGET', SIZES, old))
  redis.call('HDEL', SIZES, old)
end

if redis.call('HEXISTS', SIZES, id) == 1 then
  return { 'admitted', '' }
end
local earlier = IDEMPOTENCY and redis.call('GET', IDEMPOTENCY)
if earlier then
  local earlier_id, earlier_digest = string.match(earlier, '^(%S+) (%S+)$')
  return { earlier_digest == digest and 'repeat' or 'mismatch', earlier_id }
elseif RETRIED_BY ~= KEPT and redis.call('EXISTS', RETRIED_BY) == 1 then
  return { 'retried', '' }
elseif redis.call('SCARD', RUNNING) >= tonumber(most_running) then
  return { 'busy', '' }
elseif (redis.call('HGET', SIZES, 'total') or 0) + size > tonumber(most_devices) then
  return { 'full', '' }
end

if expires ~= '' then
  redis.call('ZADD', KEPT, expires, id)
  redis.call('SADD', RUNNING, id)
  redis.call('HSET', SIZES, id, size)
  redis.call('HINCRBY', SIZES, 'total', size)
  if RETRIED_BY ~= KEPT then
    redis.call('SET', RETRIED_BY, id, 'PXAT', expires)
  end
  if IDEMPOTENCY then
    redis.call('SET', IDEMPOTENCY, id .. ' ' .. digest, 'PXAT', expires)
  end
end
return { 'admitted', '' }
