-- Writes or deletes timelines, unless another writer has changed one of them since it was read.
--
-- KEYS    the timelines of a partition
-- ARGV    for each device its key, the version that was read (blank if it had no timeline), and its timeline
--         (blank deletes it). A timeline starts with its version
-- Result  1 if they were written, and 0 if none was

local devices, written, deleted = {}, {}, {}
for i = 1, #ARGV, 3 do
  devices[#devices + 1] = ARGV[i]
end
for number, stored in ipairs(redis.call('HMGET', KEYS[1], unpack(devices))) do
  local version, timeline = ARGV[3 * number - 1], ARGV[3 * number]
  if (stored and string.sub(stored, 1, math.max(#version, 1)) or '') ~= version then
    return 0
  elseif timeline == '' then
    deleted[#deleted + 1] = devices[number]
  else
    written[#written + 1] = devices[number]
    written[#written + 1] = timeline
  end
end
if #written > 0 then
  redis.call('HSET', KEYS[1], unpack(written))
end
if #deleted > 0 then
  redis.call('HDEL', KEYS[1], unpack(deleted))
end
return 1
