-- Reads the unfinished alarms of devices.
--
-- KEYS    the open alarms, the records
-- ARGV    the devices, packed
-- Result  {the time, {for each device, nil or its entry. If that is not packed, its alarms follow on lines}}

local entries = ARGV[1] ~= '' and redis.call('HMGET', KEYS[1], cmsgpack.unpack(ARGV[1])) or {}
for i, entry in ipairs(entries) do
  if entry and string.byte(entry) ~= 0 then
    local lines = { entry }
    for id in string.gmatch(entry, ' (%S+)') do
      lines[#lines + 1] = redis.call('HGET', KEYS[2], id) or nil
    end
    entries[i] = table.concat(lines, '\n')
  end
end
return { now, entries }
