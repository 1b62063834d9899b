-- Takes, renews or gives up the lease on a partition.
--
-- KEYS    the partition
-- ARGV    the caller's instance and token, how long to hold the lease in ms (0 gives it up)
-- Result  {1 if the caller now holds it, devices in the partition}

local instance, token, length = ARGV[1], ARGV[2], tonumber(ARGV[3])
local holder, holder_token, ends = unpack(redis.call('HMGET', STATE, 'lease:instance', 'lease:token', 'lease:ends'))

-- One daemon runs under an instance name at a time, so a lease in our name is from an earlier run.
local holds = length > 0 and (not holder or holder == instance or tonumber(ends) < now)
if holds then
  run_even_when_full(STATE)
  redis.call('HSET', STATE, 'lease:instance', instance, 'lease:token', token, 'lease:ends', now + length)
elseif holder_token == token then
  redis.call('HDEL', STATE, 'lease:instance', 'lease:token', 'lease:ends')
elseif length > 0 and tonumber(ends) > now + length then
  -- The clock has been stepped back. A holder that is dead must not keep the lease until it has caught up.
  run_even_when_full(STATE)
  redis.call('HSET', STATE, 'lease:ends', now + length)
end

return { head, { holds and 1 or 0, redis.call('HLEN', RECORDS) } }
