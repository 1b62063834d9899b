-- Creates a partition, or brings it in line with the settings of a daemon that starts.
--
-- KEYS    the partition's state and records
-- ARGV    the defaults ('timeout lease flap-count flap-window'), the hooks with spaces between them,
--         and in the same way those that this release can turn off
-- Result  the devices in the partition

local state, defaults, hooks = KEYS[1], ARGV[1], ARGV[2]

run_even_when_full(state)
redis.call('HSETNX', state, 'head', string.format('%d-0', micros))
local head, old_defaults, old_hooks = unpack(redis.call('HMGET', state, 'head', 'defaults', 'hooks'))
if old_defaults and old_defaults ~= defaults then
  start_retime(state)
end

local function is_among(list, hook)
  return string.find(' ' .. list .. ' ', ' ' .. hook .. ' ', 1, true)
end

-- A hook that is turned on starts from now; one that is turned off holds the log back no longer.
-- One that this release does not know keeps its position, for the newer daemon that runs it.
for hook in string.gmatch(old_hooks or '', '%S+') do
  if not is_among(hooks, hook) and is_among(ARGV[3], hook) then
    redis.call('HDEL', state, 'position:' .. hook)
  elseif not is_among(hooks, hook) then
    hooks = hooks .. ' ' .. hook
  end
end
redis.call('HSET', state, 'defaults', defaults, 'hooks', hooks)
for hook in string.gmatch(hooks, '%S+') do
  redis.call('HSETNX', state, 'position:' .. hook, head)
end

return redis.call('HLEN', KEYS[2])
