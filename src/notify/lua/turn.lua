-- Records what became of an attempt, and gives an endpoint's owner what to send next.
--
-- KEYS    the outbox
-- ARGV    its limits, the endpoint, the owner's token, how many to give, the endpoint's trouble (blank
--         for none, '=' to keep it), a pause in ms that also ends the lease (blank for none), the ms
--         of its pace that the attempt has used, the ms that may be used in advance, then for each
--         finished delivery its id, 'delivered', 'parked' or 'aside', and the reason
-- Result  {the time, the endpoint's trouble, {JSON of deliveries, each after 'p' if it is parked and
--         'w' if not}}; with none, the lease has ended

local endpoint, token, count, trouble, pause, used, advance = unpack(ARGV, 3, 9)

run_even_when_full(STATE)
local delivered = {}
for i = 10, #ARGV, 3 do
  if ARGV[i + 1] == 'delivered' then
    delivered[#delivered + 1] = ARGV[i]
  else
    park(ARGV[i], ARGV[i + 2], ARGV[i + 1] == 'parked')
  end
end
remove(delivered)
trim_parked()

local paid_until, ready = string.match(redis.call('HGET', PACES, endpoint) or '0 0', '^(%d+) (%d+)$')
if used ~= '0' then
  paid_until = math.max(tonumber(paid_until), now) + used
  ready = paid_until - advance
  redis.call('HSET', PACES, endpoint, string.format('%d %d', paid_until, ready))
  redis.call('PEXPIRE', PACES, 3600000)
end
if redis.call('HGET', OWNERS, endpoint) ~= token then
  return { now, '', {} }
end

local ids = front(endpoint, count)
if #ids == 0 or trouble == '' then
  redis.call('HDEL', TROUBLES, endpoint)
elseif trouble ~= '=' then
  redis.call('HSET', TROUBLES, endpoint, trouble)
end
if #ids > 0 and pause == '' and tonumber(ready) <= now then
  local deliveries = redis.call('HMGET', DELIVERIES, unpack(ids))
  for i, reason in ipairs(redis.call('HMGET', ERRORS, unpack(ids))) do
    deliveries[i] = (reason and 'p' or 'w') .. deliveries[i]
  end
  return { now, redis.call('HGET', TROUBLES, endpoint) or '', deliveries }
end

redis.call('HDEL', OWNERS, endpoint)
if #ids == 0 then
  redis.call('ZREM', DUE, endpoint)
else
  redis.call('ZADD', DUE, math.max(now + (tonumber(pause) or 0), tonumber(ready)), endpoint)
end
return { now, '', {} }
