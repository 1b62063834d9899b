-- Makes a daemon a member. It must be one before it subscribes, so that no verdict is given
-- without waiting for its share of the messages.
--
-- KEYS    the members
-- ARGV    the instance, its token, its filters on lines
-- Result  {its tenure, the filters of its last session on lines}

local instance, token, filters = unpack(ARGV)
run_even_when_full(FLEET)

-- The time, unless the clock has been stepped back since the last term began. Terms must rise.
local function next_term()
  local term = math.max(now, (tonumber(redis.call('HGET', FLEET, 'term')) or 0) + 1)
  redis.call('HSET', FLEET, 'term', string.format('%d', term))
  return term
end

local member = members[instance]
if not member then
  -- Beside a listening peer nothing was missed. Alone, the gap began when anyone last heard.
  local covered = has_listening_peer(instance)
  local last_heard = tonumber(redis.call('HGET', FLEET, 'heard')) or now
  member = { heard = covered and now or last_heard, wrote = covered and now or 0, filters = '' }
  member.term = covered and next_term() or 0
end

local previous = member.filters
member.token, member.beat, member.listening, member.filters = token, now, now, filters
member.reads3 = token
members[instance] = member
save(instance)
return { tenure(member), previous }
