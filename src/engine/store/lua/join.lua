-- Makes a daemon a member. It must be one before it subscribes, so that no verdict is given
-- without waiting for its share of the messages.
--
-- KEYS    the members
-- ARGV    the instance, its token, its filters on lines
-- Result  {its tenure, the filters of its last session on lines}

local instance, token, filters = unpack(ARGV)
local member = members[instance]
if not member then
  -- Beside a listening peer nothing was missed. Alone, the gap began when anyone last heard.
  local covered = has_listening_peer(instance)
  local last_heard = tonumber(redis.call('HGET', FLEET, 'heard')) or now
  member = { heard = covered and now or last_heard, wrote = covered and now or 0, filters = '' }
  member.term = covered and now or 0
end

local previous = member.filters
member.token, member.beat, member.listening, member.filters = token, now, now, filters
-- See upgrade.lua.
member.reads3 = token
members[instance] = member
run_even_when_full(FLEET)
save(instance)
return { tenure(member), previous }
