-- Records that a hook has handled the logs of some partitions, each up to a position.
--
-- KEYS    the state and the log of each partition
-- ARGV    the hook, the caller's lease token, then the position in each log
-- Result  for each partition, the head of its log and 1, or 0 if the partition is no longer the caller's

local field, token, results = 'position:' .. ARGV[1], ARGV[2], {}

run_even_when_full(KEYS[1])
for i = 1, #ARGV - 2 do
  local state, log, position = KEYS[2 * i - 1], KEYS[2 * i], ARGV[i + 2]
  local head, holder = unpack(redis.call('HMGET', state, 'head', 'lease:token'))
  if not head then
    return redis.error_reply('UNPREPARED the partition is missing')
  end
  -- A position that the log does not have was trimmed, or read from a primary that has since failed over.
  if holder == token and (position == head or #redis.call('XRANGE', log, position, position) > 0) then
    redis.call('HSET', state, field, position)
  end
  results[2 * i - 1], results[2 * i] = head, holder == token and 1 or 0
end
return results
