-- Raises the stamp of the format to the caller's, unless a daemon of an older release is a member.
--
-- KEYS    the fleet, the members
-- ARGV    the format version, 1 if the stamp may be raised
-- Result  1 if the data now has that version or a later one

local stored, members = tonumber(redis.call('HGET', KEYS[1], 'format')), redis.call('HGETALL', KEYS[2])
if stored and stored >= tonumber(ARGV[1]) then
  return 1
elseif not stored or ARGV[2] ~= '1' or #members == 0 then
  return 0
end

for i = 2, #members, 2 do
  -- An older release that takes over the name keeps the member's other fields, but changes its token.
  local member = cjson.decode(members[i])
  if member['reads' .. ARGV[1]] ~= member.token then
    return 0
  end
end
-- Format 1 has no learned timeouts. That is still worth knowing afterwards: see format.lua.
redis.call('HSET', KEYS[1], 'format', ARGV[1], 'fixed', stored == 1 and 1 or 0)
return 1
