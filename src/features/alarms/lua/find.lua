-- Reads both places in which an alarm may be stored, at one moment.
--
-- KEYS    the records, the open alarms
-- ARGV    for each alarm, its device and its id
-- Result  {the record of each alarm, the entry of each alarm's device}

local devices, ids = {}, {}
for i = 1, #ARGV / 2 do
  devices[i], ids[i] = ARGV[2 * i - 1], ARGV[2 * i]
end
return { redis.call('HMGET', KEYS[1], unpack(ids)), redis.call('HMGET', KEYS[2], unpack(devices)) }
