-- Opens one batch. Its devices are sorted by key, and a device's position is its number in that order.
--
--   STEPS      a string with one letter for each position: see `Step`
--   STATE      command, created, expires, finished, cancelled, cut-short, sent
--   TARGETS    a list of the devices
--   NOTES      device to its position, the time of its last step and any details, with tabs between them
--   RESPONSES, STATS   the public hashes

local STEPS, STATE, TARGETS, NOTES, RESPONSES, STATS = unpack(KEYS)

local expires = redis.call('HGET', STATE, 'expires')

local function step_at(position)
  return redis.call('GETRANGE', STEPS, position, position)
end

local function append(list, field, value)
  list[#list + 1] = field
  list[#list + 1] = value
end

local function write(hash, fields)
  if #fields > 0 then
    redis.call('HSET', hash, unpack(fields))
    redis.call('PEXPIREAT', hash, expires)
  end
end

local function count(changes)
  for status, change in pairs(changes) do
    redis.call('HINCRBY', STATS, status, change)
  end
end

local function finish_if_done()
  if redis.call('HGET', STATS, 'PENDING') == '0' then
    redis.call('HSETNX', STATE, 'finished', now)
  end
end

