-- Records what became of an attempt, and gives an endpoint's owner what to send next.
--
-- KEYS    the outbox
-- ARGV    its limits, the endpoint, the owner's token, how many to give, the endpoint's trouble (blank
--         for none, '=' to keep it), a pause in ms that also ends the lease (blank for none), the ms
--         of its pace that the attempt has used, the ms that may be used in advance, then for each
--         finished delivery its id, 'delivered', 'parked' or 'aside', and the reason. If they were a
--         bundle, that comes first: its id, 'all' or 'some' for the members delivered, and its size
-- Result  {the time, the endpoint's trouble, the id of the bundle that is given (blank for none), {the
--         bundle, or the JSON of deliveries, each after 'p' if it is parked and 'w' if not}}; with
--         none, the lease has ended

local endpoint, token, count, trouble, pause, used, advance = unpack(ARGV, 3, 9)

run_even_when_full(STATE)
local delivered = {}
for i = 10, #ARGV, 3 do
  local id, outcome, detail = unpack(ARGV, i, i + 2)
  if outcome == 'delivered' then
    delivered[#delivered + 1] = id
  elseif outcome == 'some' then
    unbundle(id)
  elseif outcome ~= 'all' then
    park(id, detail, outcome == 'parked')
  elseif not remove_bundle(id) then
    -- It was taken apart while it was being sent.
    for index = 0, detail - 1 do
      delivered[#delivered + 1] = member_id(id, index)
    end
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
  return { now, '', '', {} }
end

local first, last = queue_of(endpoint)
local ids, bundle = range_until_bundle(first, last, count)
bundle = #ids == 0 and bundle
ids = bundle and { bundle } or ids
if #ids == 0 or trouble == '' then
  redis.call('HDEL', TROUBLES, endpoint)
elseif trouble ~= '=' then
  redis.call('HSET', TROUBLES, endpoint, trouble)
end
if #ids > 0 and pause == '' and tonumber(ready) <= now then
  local deliveries = redis.call('HMGET', DELIVERIES, unpack(ids))
  for i, reason in ipairs(bundle and {} or redis.call('HMGET', ERRORS, unpack(ids))) do
    deliveries[i] = (reason and 'p' or 'w') .. deliveries[i]
  end
  return { now, redis.call('HGET', TROUBLES, endpoint) or '', bundle or '', deliveries }
end

redis.call('HDEL', OWNERS, endpoint)
if #ids == 0 then
  redis.call('ZREM', DUE, endpoint)
else
  redis.call('ZADD', DUE, math.max(now + (tonumber(pause) or 0), tonumber(ready)), endpoint)
end
return { now, '', '', {} }
