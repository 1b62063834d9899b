-- Opens one partition. Its scripts all take these keys, followed by any status keys, and all answer
-- {head of the log, their own result}. One that has added an entry to the log gives two more lines after the head: the
-- head before it, and then the entry's events.

local STATE, RECORDS, DETAILS, DEADLINES, LAPSED, SETTLING, LOG = unpack(KEYS, 1, 7)
local FIRST_STATUS_KEY = 8

local head, defaults = unpack(redis.call('HMGET', STATE, 'head', 'defaults'))
if not head then
  return redis.error_reply('UNPREPARED the partition is missing')
end

local function status_key(index)
  return KEYS[FIRST_STATUS_KEY - 1 + index]
end

-- The devices that the status keys belong to, given the length of what comes before the device in a key.
local function names_in_keys(prefix_length)
  local names, sub, start = {}, string.sub, prefix_length + 1
  for i = FIRST_STATUS_KEY, #KEYS do
    names[i - FIRST_STATUS_KEY + 1] = sub(KEYS[i], start)
  end
  return names
end

-- A position in the log is '<microseconds>-<events written so far>'.
local function split_position(position)
  local time, count = string.match(position, '^(%d+)-(%d+)$')
  return tonumber(time), tonumber(count)
end

