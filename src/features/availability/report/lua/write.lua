-- Writes or deletes timelines, unless another writer has changed one of them since it was read.
--
-- KEYS    the timelines of a partition
-- ARGV    four packed lists: the devices, the version that was read of each (blank if it had no timeline), pairs of a
--         device and its new timeline, and the devices whose timeline is deleted. A timeline starts with its version
-- Result  1 if they were written, and 0 if none was

local VERSION_BYTES = 10

local stored, versions = redis.call('HMGET', KEYS[1], cmsgpack.unpack(ARGV[1])), { cmsgpack.unpack(ARGV[2]) }
for i = 1, #versions do
  if (stored[i] and string.sub(stored[i], 1, VERSION_BYTES) or '') ~= versions[i] then
    return 0
  end
end
if ARGV[3] ~= '' then
  redis.call('HSET', KEYS[1], cmsgpack.unpack(ARGV[3]))
end
if ARGV[4] ~= '' then
  redis.call('HDEL', KEYS[1], cmsgpack.unpack(ARGV[4]))
end
return 1
