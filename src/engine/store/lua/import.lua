-- Writes devices as export.lua has read them. It adds no event.
--
-- KEYS    the partition, then a status key for each device
-- ARGV    for each device its key, and then the six values of export.lua
-- Result  0

for i = 1, #ARGV / 7 do
  local name, record, details, value, deadline, lapsed, settling = unpack(ARGV, 7 * i - 6, 7 * i)
  redis.call('HSET', RECORDS, name, record)
  if details ~= '' then
    redis.call('HSET', DETAILS, name, details)
  end
  if value ~= '' and (tonumber(deadline) or 0) > now then
    redis.call('SET', status_key(i), value, 'PXAT', deadline)
  end
  for set, score in pairs({ [DEADLINES] = deadline, [LAPSED] = lapsed, [SETTLING] = settling }) do
    if score ~= '' then
      redis.call('ZADD', set, score, name)
    end
  end
end
return { head, 0 }
