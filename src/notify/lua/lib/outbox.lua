-- Opens the outbox. Its scripts all take these keys first, and as their first arguments the most
-- deliveries that may wait for one endpoint and the most that may be parked.
--
--   STATE       the last number given out, and how many were parked or dropped since the last claim
--   DELIVERIES  id to JSON
--   PLACES      id to its place, '<endpoint> <number> <id>'; a number is a time in microseconds
--   QUEUES      the places of those that wait or are parked in place, in the order of the text
--   WAITING, PARKED   ids by number
--   ERRORS      id to why it is parked
--   DISCARDED   the latest ids that were given up, by time
--   DUE         endpoints with a queue, by their next attempt or by the end of their owner's lease
--   OWNERS      endpoint to the token of whoever is sending to it
--   TROUBLES    endpoint to JSON about its failures in a row
--   PACES       endpoint to two times: until when its requests have used up its pace, and the
--               earliest for the next one

local STATE, DELIVERIES, PLACES, QUEUES, WAITING, PARKED, ERRORS, DISCARDED, DUE, OWNERS, TROUBLES = unpack(KEYS, 1, 11)
local PACES = KEYS[12]
local queue_limit, parked_limit = tonumber(ARGV[1]), tonumber(ARGV[2])

local function split_place(place)
  return string.match(place, '^(%S+) (%d+) (%S+)$')
end

-- The first ids in an endpoint's queue.
local function front(endpoint, count)
  local ids = redis.call('ZRANGEBYLEX', QUEUES, '[' .. endpoint .. ' ', '(' .. endpoint .. '!', 'LIMIT', 0, count)
  for i, place in ipairs(ids) do
    ids[i] = select(3, split_place(place))
  end
  return ids
end

local function remove(ids)
  if #ids == 0 then
    return
  end
  local places = redis.call('HMGET', PLACES, unpack(ids))
  for i = 1, #ids do
    places[i] = places[i] or ''
  end
  redis.call('ZREM', QUEUES, unpack(places))
  redis.call('ZREM', WAITING, unpack(ids))
  redis.call('ZREM', PARKED, unpack(ids))
  for _, hash in ipairs({ DELIVERIES, PLACES, ERRORS }) do
    redis.call('HDEL', hash, unpack(ids))
  end
end

local function discard(ids)
  remove(ids)
  for _, id in ipairs(ids) do
    redis.call('ZADD', DISCARDED, now, id)
  end
  redis.call('ZREMRANGEBYRANK', DISCARDED, 0, -queue_limit - 1)
end

-- A repeat says again what was said before, and another follows soon, so it is not worth keeping.
local function is_repeat(id)
  return string.sub(id, 1, 7) == 'repeat_'
end

-- Unless it is parked `in_place`, it leaves its queue and is no longer tried.
local function park(id, reason, in_place)
  local place = redis.call('HGET', PLACES, id)
  if is_repeat(id) or not place then
    return remove({ id })
  elseif not in_place then
    redis.call('ZREM', QUEUES, place)
  end
  redis.call('HSET', ERRORS, id, reason)
  if redis.call('ZREM', WAITING, id) == 1 then
    redis.call('ZADD', PARKED, (select(2, split_place(place))), id)
    redis.call('HINCRBY', STATE, 'parked', 1)
  end
end

-- Ends any script that parks.
local function trim_parked()
  local excess = math.min(redis.call('ZCARD', PARKED) - parked_limit, 1000)
  if excess > 0 then
    discard(redis.call('ZRANGE', PARKED, 0, excess - 1))
    redis.call('HINCRBY', STATE, 'dropped', excess)
  end
end

