-- Forgets resolved alarms, but none whose resolution is still to be sent.
--
-- KEYS    the records, the resolved, the past, the due, the state, the changes
-- ARGV    the most to forget, then either 'old', how long they are kept and how many, or 'devices'
--         and each device with the time of its deletion
-- Result  how many were forgotten

local records, resolved, past, due, state, changes = unpack(KEYS)
local limit, count, forgotten = tonumber(ARGV[1]), 0, {}

local function forget(entry)
  if count < limit and not redis.call('ZSCORE', due, entry) then
    local id, device = string.match(entry, '^([^\t]*)\t(.*)$')
    redis.call('ZREM', resolved, entry)
    redis.call('ZREM', past, device .. '\t' .. id)
    redis.call('HDEL', records, id)
    count = count + 1
    forgotten[count] = entry
  end
end

local function finish()
  if count > 0 then
    redis.call('RPUSH', changes, table.concat(forgotten, '\n'))
    redis.call('HINCRBY', state, 'commits', 1)
  end
  return count
end

if ARGV[2] == 'old' then
  local excess = math.max(redis.call('ZCOUNT', resolved, '-inf', now - ARGV[3]), redis.call('ZCARD', resolved) - ARGV[4])
  for _, entry in ipairs(excess > 0 and redis.call('ZRANGE', resolved, 0, math.min(excess, limit) - 1) or {}) do
    forget(entry)
  end
  return finish()
end

for i = 3, #ARGV, 2 do
  local device = ARGV[i]
  local first, last = '[' .. device .. '\t', '(' .. device .. '\n'
  for _, found in ipairs(redis.call('ZRANGEBYLEX', past, first, last, 'LIMIT', 0, limit - count)) do
    local entry = string.sub(found, #device + 2) .. '\t' .. device
    if tonumber(redis.call('ZSCORE', resolved, entry) or 0) <= tonumber(ARGV[i + 1]) then
      forget(entry)
    end
  end
end
return finish()
