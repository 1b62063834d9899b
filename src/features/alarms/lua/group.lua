-- Says when rules will send what they are gathering. One that is gathering nothing starts now.
--
-- KEYS    the groups, the storms
-- ARGV    each rule, how long it gathers, and how many alarms it gathers with this call
-- Result  a time for each rule, always in the future
--
-- A storm is a run of groups that follow each other without a break and fill quickly. Once it has had
-- many alarms, each group lasts three times as long as the one before, so that a large outage which
-- takes minutes to time out still gives few messages. For each rule, the storms hold when its latest
-- group ends, that group's length and size, and the size of the earlier groups of the run.

local groups, storms = unpack(KEYS)
local BREAK, ALARMS_A_SECOND, MANY, SHORTEST, LONGEST = 1000, 5, 1000, 2000, 120000

redis.call('ZREMRANGEBYSCORE', groups, '-inf', now)
local times = {}
for i = 1, #ARGV, 3 do
  local rule, wait = ARGV[i], tonumber(ARGV[i + 1])
  local stored = redis.call('HGET', storms, rule) or '0 0 0 0'
  local ends, length, size, earlier = string.match(stored, '^(%d+) (%d+) (%d+) (%d+)$')
  local time = tonumber(redis.call('ZSCORE', groups, rule))
  if not time then
    local goes_on = now - ends <= BREAK and size * 1000 >= ALARMS_A_SECOND * length
    earlier, size = goes_on and earlier + size or 0, 0
    length = earlier >= MANY and math.max(wait, math.min(math.max(3 * length, SHORTEST), LONGEST)) or wait
    time = now + length
    redis.call('ZADD', groups, time, rule)
  end
  redis.call('HSET', storms, rule, string.format('%d %d %d %d', time, length, size + ARGV[i + 2], earlier))
  times[#times + 1] = time
end
redis.call('PEXPIRE', storms, 7200000)
return times
