-- Writes a daemon's watermark, notices gaps, and says how far the whole fleet has been heard.
--
-- KEYS    the members
-- ARGV    the instance, its token, 1 if the broker is reaching it, its watermark or a blank,
--         1 if something was interrupted since its last one
-- Result  {'member', 'stranger' or 'replaced'; now; the fleet's watermark; the last recovery; the
--         longest grace; 1 if this ended a gap; the live members on lines; the deaf ones on lines;
--         its tenure; 1 if another live member has a shared subscription; the latest time that the clock
--         may have shown before it was last stepped back}

local GAP = 2000

local instance, token, watermark = ARGV[1], ARGV[2], tonumber(ARGV[4])
local me = members[instance]
local standing = not me and 'stranger' or me.token ~= token and 'replaced' or 'member'

local recovered = false
if standing == 'member' then
  me.beat, me.listening = now, ARGV[3] == '1' and now or me.listening
  if watermark then
    recovered = ARGV[5] == '1' or now - me.wrote > GAP
    if recovered then
      recover(me.heard)
    end
    me.heard, me.wrote = math.min(watermark, now), now
  end
  save(instance)
end

local heard, live, deaf, peer_shares = nil, {}, {}, 0
for name, member in pairs(members) do
  heard = math.min(heard or now, member.heard)
  live[#live + 1] = now - member.beat < ALIVE and name or nil
  deaf[#deaf + 1] = now - member.listening >= ALIVE and name or nil
  if name ~= instance and now - member.beat < ALIVE and member.filters:find('$share/', 1, true) then
    peer_shares = 1
  end
end
if standing == 'member' and watermark then
  redis.call('HSET', FLEET, 'heard', heard)
end

local recovery, grace, before_step = unpack(redis.call('HMGET', FLEET, 'recovery', 'grace', 'before_step'))
return {
  standing, now, heard or 0, tonumber(recovery) or 0, tonumber(grace) or 0, recovered and 1 or 0,
  table.concat(live, '\n'), table.concat(deaf, '\n'), tenure(standing == 'member' and me), peer_shares,
  tonumber(before_step) or 0,
}
