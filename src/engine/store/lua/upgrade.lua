-- Raises the stamp of the format to 3, unless a daemon of an older release has been a member lately.
--
-- KEYS    the members
-- ARGV    1 if the stamp may be raised
-- Result  1 if the data now has that format or a later one

-- An older daemon that was evicted joins again without a look at the stamp, and an operator may want to go back.
local WAIT_AFTER_OLDER_RELEASE = 24 * 3600 * 1000

local stored, older_release = unpack(redis.call('HMGET', FLEET, 'format', 'older_release'))
if tonumber(stored) >= 3 then
  return 1
elseif ARGV[1] ~= '1' or now < (older_release or 0) + WAIT_AFTER_OLDER_RELEASE then
  return 0
end

-- Format 1 has no learned timeouts. That is still worth knowing afterwards: see format.lua.
redis.call('HSET', FLEET, 'format', 3, 'fixed', stored == '1' and 1 or 0)
return 1
