-- Replays or discards deliveries. A replayed one keeps its number, and so its order, also in the queue
-- of another endpoint. That endpoint starts afresh.
--
-- KEYS    the outbox
-- ARGV    its limits, then each id, the JSON to replay it with (blank discards it) and its endpoint
-- Result  how many there were

run_even_when_full(STATE)
local count, unwanted = 0, {}
for i = 3, #ARGV, 3 do
  local id, json, endpoint = unpack(ARGV, i, i + 2)
  local old_place = redis.call('HGET', PLACES, id)
  if old_place and json == '' then
    unwanted[#unwanted + 1] = id
  elseif old_place then
    local number = select(2, split_place(old_place))
    local place = endpoint .. ' ' .. number .. ' ' .. id
    redis.call('HSET', DELIVERIES, id, json)
    redis.call('HSET', PLACES, id, place)
    redis.call('ZREM', PARKED, id)
    redis.call('HDEL', ERRORS, id)
    redis.call('ZADD', WAITING, number, id)
    redis.call('ZREM', QUEUES, old_place)
    redis.call('ZADD', QUEUES, 0, place)
    redis.call('HDEL', TROUBLES, endpoint)
    if redis.call('HEXISTS', OWNERS, endpoint) == 0 then
      redis.call('ZADD', DUE, now, endpoint)
    end
    count = count + 1
  end
end
discard(unwanted)
return count + #unwanted
