-- Takes over an instance name from its last run, if that has gone quiet.
--
-- KEYS    the members
-- ARGV    the instance, the new token, how long the last run must have been quiet in ms
-- Result  nil once the name is taken over; otherwise the time of the other run's last beat

local instance, token = ARGV[1], ARGV[2]
local member = members[instance]
if not member or member.token == token then
  return false
elseif now - member.beat < tonumber(ARGV[3]) then
  return member.beat
end

member.token, member.reads3, member.beat, member.wrote = token, token, now, 0
run_even_when_full(FLEET)
save(instance)
return false
