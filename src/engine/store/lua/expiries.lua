-- Reads when the status keys of devices expire, and moves each device's entry among the deadlines to that time.
--
-- KEYS    the partition, then a status key for each device
-- ARGV    the length of the prefix of the status keys
-- Result  {for each device, the first time at which its key is known to be gone, or nothing if all are gone now;
--         the outlook}

local times, running = {}, {}
for i, name in ipairs(are_all_keys_gone() and {} or names_in_keys(ARGV[1])) do
  local left = redis.call('PTTL', status_key(i))
  -- A key still exists during the millisecond of its expiry time.
  times[i] = left >= 0 and now + left + 1 or now
  if left >= 0 then
    running[#running + 1] = string.format('%d', now + left)
    running[#running + 1] = name
  end
end

if #running > 0 then
  run_even_when_full(STATE)
  redis.call('ZADD', DEADLINES, 'XX', unpack(running))
end
return { head, { times, outlook() } }
