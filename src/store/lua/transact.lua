-- Makes writes and posts deliveries, all or none: none if a field no longer holds what its writer read.
--
-- KEYS    the outbox, then any others
-- ARGV    the outbox's limits, then steps, each a verb, the index of a key, a count and that many
--         arguments. EXPECT, which comes before all others, takes fields of a hash and their values
--         (blank for none). POST takes an id, an endpoint and JSON for each delivery. COUNT takes
--         fields of a hash and what to add to each, and deletes one that reaches 0. Any other verb is
--         a command
-- Result  1 if it was done, 0 if something had changed

local function holds(hash, first, last)
  local fields = {}
  for i = first, last, 2 do
    fields[#fields + 1] = ARGV[i]
  end
  for i, value in ipairs(redis.call('HMGET', hash, unpack(fields))) do
    if (value or '') ~= ARGV[first + 2 * i - 1] then
      return false
    end
  end
  return true
end

local function post(first, last)
  local number = math.max(micros, tonumber(redis.call('HGET', STATE, 'number')) or 0)
  local deliveries, places, queued, waiting, endpoints = {}, {}, {}, {}, {}
  local function push(list, a, b)
    list[#list + 1], list[#list + 2] = a, b
  end
  for i = first, last, 3 do
    local id, endpoint = ARGV[i], ARGV[i + 1]
    if not (is_repeat(id) and redis.call('HEXISTS', TROUBLES, endpoint) == 1) then
      number = number + 1
      local digits = string.format('%016d', number)
      local place = endpoint .. ' ' .. digits .. ' ' .. id
      push(deliveries, id, ARGV[i + 2])
      push(places, id, place)
      push(queued, '0', place)
      push(waiting, digits, id)
      endpoints[endpoint] = true
    end
  end
  if #deliveries == 0 then
    return
  end
  redis.call('HSET', STATE, 'number', string.format('%d', number))
  redis.call('HSET', DELIVERIES, unpack(deliveries))
  redis.call('HSET', PLACES, unpack(places))
  redis.call('ZADD', QUEUES, unpack(queued))
  redis.call('ZADD', WAITING, unpack(waiting))
  for endpoint in pairs(endpoints) do
    redis.call('ZADD', DUE, 'NX', now, endpoint)
    local excess = redis.call('ZLEXCOUNT', QUEUES, '[' .. endpoint .. ' ', '(' .. endpoint .. '!') - queue_limit
    for _, id in ipairs(excess > 0 and front(endpoint, math.min(excess, #deliveries)) or {}) do
      park(id, 'more than delivery.queue_limit were waiting for this endpoint')
    end
  end
  trim_parked()
end

local at = 3
while at <= #ARGV do
  local verb, key, first = ARGV[at], KEYS[tonumber(ARGV[at + 1])], at + 3
  at = first + tonumber(ARGV[at + 2])
  if verb == 'EXPECT' then
    if not holds(key, first, at - 1) then
      return 0
    end
  elseif verb == 'POST' then
    post(first, at - 1)
  elseif verb == 'COUNT' then
    for i = first, at - 1, 2 do
      if redis.call('HINCRBY', key, ARGV[i], ARGV[i + 1]) == 0 then
        redis.call('HDEL', key, ARGV[i])
      end
    end
  else
    redis.call(verb, key, unpack(ARGV, first, at - 1))
  end
end
return 1
