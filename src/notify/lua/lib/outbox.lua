-- Opens the outbox. Its scripts all take these keys first, and as their first arguments the most
-- deliveries that may wait for one endpoint and the most that may be parked.
--
--   STATE       the last number given out, and how many were parked or dropped since the last claim;
--               also 'bundled', the number of members of all bundles minus the number of bundles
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
--   BUNDLES     the ids of the bundles, which bundle.rs describes, to their numbers of members

local STATE, DELIVERIES, PLACES, QUEUES, WAITING, PARKED, ERRORS, DISCARDED, DUE, OWNERS, TROUBLES = unpack(KEYS, 1, 11)
local PACES, BUNDLES = KEYS[12], KEYS[13]
local queue_limit, parked_limit = tonumber(ARGV[1]), tonumber(ARGV[2])

local function split_place(place)
  return string.match(place, '^(%S+) (%d+) (%S+)$')
end

local function is_bundle(id)
  return string.sub(id, 1, 7) == 'bundle_'
end

local function member_id(bundle, index)
  return string.format('msg_%s%03x', string.sub(bundle, 8), index)
end

-- Adds deliveries to their queues. Each is {id, endpoint, number, JSON}.
local function enqueue(entries)
  local deliveries, places, queued, waiting = {}, {}, {}, {}
  for i, entry in ipairs(entries) do
    local id, digits = entry[1], string.format('%016d', entry[3])
    local place = entry[2] .. ' ' .. digits .. ' ' .. id
    deliveries[2 * i - 1], deliveries[2 * i] = id, entry[4]
    places[2 * i - 1], places[2 * i] = id, place
    queued[2 * i - 1], queued[2 * i] = '0', place
    waiting[2 * i - 1], waiting[2 * i] = digits, id
  end
  redis.call('HSET', DELIVERIES, unpack(deliveries))
  redis.call('HSET', PLACES, unpack(places))
  redis.call('ZADD', QUEUES, unpack(queued))
  redis.call('ZADD', WAITING, unpack(waiting))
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

-- Returns whether the bundle existed.
local function remove_bundle(id)
  local size = redis.call('HGET', BUNDLES, id)
  if size then
    redis.call('HINCRBY', STATE, 'bundled', 1 - size)
    redis.call('HDEL', BUNDLES, id)
    remove({ id })
  end
  return size ~= false
end

-- Replaces a bundle with an entry for each member, in the same place of the queue.
local function unbundle(id)
  local place = redis.call('HGET', PLACES, id)
  if place then
    local endpoint, number = split_place(place)
    local entries = {}
    for json in string.gmatch(redis.call('HGET', DELIVERIES, id), '\n([^\n]+)') do
      entries[#entries + 1] = { member_id(id, #entries), endpoint, number + #entries, json }
    end
    remove_bundle(id)
    enqueue(entries)
  end
end

-- The first ids between two places up to the first bundle, that bundle's id if there is one, and the places.
local function range_until_bundle(first, last, count)
  local ids, places = {}, redis.call('ZRANGEBYLEX', QUEUES, first, last, 'LIMIT', 0, count)
  for i, place in ipairs(places) do
    local id = select(3, split_place(place))
    if is_bundle(id) then
      return ids, id, places
    end
    ids[i] = id
  end
  return ids, nil, places
end

-- The first ids between two places, and their places. Any bundle among them is taken apart.
local function range(first, last, count)
  local ids, bundle, places = range_until_bundle(first, last, count)
  if bundle then
    unbundle(bundle)
    return range(first, last, count)
  end
  return ids, places
end

-- The bounds of the places in an endpoint's queue.
local function queue_of(endpoint)
  return '[' .. endpoint .. ' ', '(' .. endpoint .. '!'
end

local function bundled()
  return tonumber(redis.call('HGET', STATE, 'bundled')) or 0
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

-- A device's activity names its reminders, so one that is dropped must not count as delivered.
local function drop_repeat(id)
  if string.sub(id, -9) == '_reminder' then
    discard({ id })
  else
    remove({ id })
  end
end

-- Unless it is parked `in_place`, it leaves its queue and is no longer tried.
local function park(id, reason, in_place)
  local place = redis.call('HGET', PLACES, id)
  if not place then
    return remove({ id })
  elseif is_repeat(id) then
    return drop_repeat(id)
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

