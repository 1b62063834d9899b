-- Commits a unit of work together with the deliveries that it posts to the outbox.
--
-- KEYS    the outbox, then any others
-- ARGV    the outbox's limits, then the steps. POST takes an id, an endpoint and JSON for each delivery or bundle
-- Result  1 if it was done, 0 if something had changed

local function post(arguments)
  local previous = math.max(micros, tonumber(redis.call('HGET', STATE, 'number')) or 0)
  local number, entries, endpoints = previous, {}, {}
  for i = 1, #arguments, 3 do
    local id, endpoint, stored = unpack(arguments, i, i + 2)
    if is_repeat(id) and redis.call('HEXISTS', TROUBLES, endpoint) == 1 then
      drop_repeat(id)
    else
      local size = is_bundle(id) and tonumber(string.match(stored, '^%d+')) or 1
      if is_bundle(id) then
        redis.call('HSET', BUNDLES, id, size)
        redis.call('HINCRBY', STATE, 'bundled', size - 1)
      end
      entries[#entries + 1], endpoints[endpoint] = { id, endpoint, number + 1, stored }, true
      number = number + size
    end
  end
  if #entries == 0 then
    return
  end
  redis.call('HSET', STATE, 'number', string.format('%d', number))
  enqueue(entries)
  for endpoint in pairs(endpoints) do
    redis.call('ZADD', DUE, 'NX', now, endpoint)
    local first, last = queue_of(endpoint)
    local excess = redis.call('ZLEXCOUNT', QUEUES, first, last) + (endpoint == 'mqtt' and bundled() or 0) - queue_limit
    for _, id in ipairs(excess > 0 and range(first, last, math.min(excess, 2 * (number - previous))) or {}) do
      park(id, 'more than delivery.queue_limit were waiting for this endpoint')
    end
  end
  trim_parked()
end

return perform_steps(3, { POST = post })
