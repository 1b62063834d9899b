-- Reads the waiting runs of scenes: those of the given devices, or else of devices that are due.
--
-- KEYS    the runs, the due
-- ARGV    the most devices to find, then any devices, packed
-- Result  {the time, ms until the first is due (-1 for none), {'', a device, its runs on lines, ...}}. A given device
--         that has no runs is left out

local are_given, devices = ARGV[2] ~= '', {}
if not are_given then
  devices = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now, 'LIMIT', 0, ARGV[1])
elseif redis.call('EXISTS', KEYS[1]) == 1 then
  devices = { cmsgpack.unpack(ARGV[2]) }
end

local found = { '' }
for i, runs in ipairs(#devices > 0 and redis.call('HMGET', KEYS[1], unpack(devices)) or {}) do
  if runs or not are_given then
    found[#found + 1], found[#found + 2] = devices[i], runs or ''
  end
end
local first = redis.call('ZRANGE', KEYS[2], 0, 0, 'WITHSCORES')[2]
return { now, first and math.max(first - now, 0) or -1, found }
