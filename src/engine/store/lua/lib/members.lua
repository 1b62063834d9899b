-- Opens the list of daemons. Its scripts take the keys FLEET, MEMBERS and GAPS.
--
-- A member is a daemon with subscriptions at the broker, stored as JSON:
--   token      tells one run of it from another
--   beat       when it last reached Redis
--   listening  when it last said that the broker was reaching it
--   heard      its watermark, and `wrote`, when that was written
--   term       when it joined beside a listening peer, or 0 if it joined alone
--   filters    its subscriptions, as ingest recorded them
--   reads3     its token again, if it reads format 3. An older release keeps the field when it takes over the
--              name, but changes the token

local FLEET, MEMBERS, GAPS = unpack(KEYS)
local ALIVE = 3000
local LEAST_GRACE = 15 * 60 * 1000
local GAPS_KEPT = 10000

if redis.call('EXISTS', FLEET) == 0 then
  return redis.error_reply('UNPREPARED the fleet is missing')
end

local members, stored = {}, redis.call('HGETALL', MEMBERS)
for i = 1, #stored, 2 do
  members[stored[i]] = cjson.decode(stored[i + 1])
end

-- upgrade.lua waits until no older release has been seen for some time.
for _, member in pairs(members) do
  if member.reads3 ~= member.token then
    run_even_when_full(FLEET)
    redis.call('HSET', FLEET, 'older_release', string.format('%d', now))
  end
end

local function save(instance)
  redis.call('HSET', MEMBERS, instance, cjson.encode(members[instance]))
end

-- {the member's term, the time until which it may commit what it has heard}
local function tenure(member)
  return member and { member.term or 0, now + ALIVE } or { 0, 0 }
end

local function has_listening_peer(instance)
  for name, member in pairs(members) do
    if name ~= instance and now - member.listening < ALIVE then
      return true
    end
  end
  return false
end

-- Records that messages since `from` may have been lost. What is left of an earlier grace stays.
local function recover(from)
  local recovery, grace = unpack(redis.call('HMGET', FLEET, 'recovery', 'grace'))
  local left = (tonumber(recovery) or 0) + (tonumber(grace) or 0) - now
  redis.call('HSET', FLEET, 'recovery', now, 'grace', math.max(now - from, LEAST_GRACE, left))
  if from < now then
    redis.call('ZADD', GAPS, now, string.format('%d %d', from, now))
    redis.call('ZREMRANGEBYRANK', GAPS, 0, -GAPS_KEPT - 1)
  end
end

-- A time in the future was written before the clock was stepped back. Left as it is, it would keep a dead member
-- alive and hold every verdict until the clock had caught up.
for instance, member in pairs(members) do
  if member.beat > now then
    run_even_when_full(FLEET)
    redis.call('HSET', FLEET, 'before_step', string.format('%d', member.beat + ALIVE))
    member.beat, member.listening, member.heard = now, math.min(member.listening, now), math.min(member.heard, now)
    -- Its next watermark then ends a gap.
    member.wrote = 0
    save(instance)
  end
end
if (tonumber(redis.call('HGET', FLEET, 'recovery')) or 0) > now then
  run_even_when_full(FLEET)
  redis.call('HSET', FLEET, 'recovery', now)
end

