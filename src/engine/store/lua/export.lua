-- Reads all that the engine stores about devices, for a backup.
--
-- KEYS    the partition, then a status key for each device
-- ARGV    the devices
-- Result  for each device its record, its details, its status key's value, its deadline, and its scores among the
--         lapsed and the settling. What it does not have is blank

local records, details = redis.call('HMGET', RECORDS, unpack(ARGV)), redis.call('HMGET', DETAILS, unpack(ARGV))
local deadlines = redis.call('ZMSCORE', DEADLINES, unpack(ARGV))
local lapsed, settling = redis.call('ZMSCORE', LAPSED, unpack(ARGV)), redis.call('ZMSCORE', SETTLING, unpack(ARGV))

local found = {}
for i = 1, #ARGV do
  -- A report moves only the key, so the key is later than the score.
  local left = redis.call('PTTL', status_key(i))
  local deadline = deadlines[i] and left >= 0 and string.format('%d', now + left) or deadlines[i]
  local value = redis.call('GET', status_key(i))
  found[i] = { records[i] or '', details[i] or '', value or '', deadline or '', lapsed[i] or '', settling[i] or '' }
end
return { head, found }
