-- Drops the events that every hook has handled and that no stream should still resume from, and
-- the oldest of any beyond the limit.
--
-- KEYS    the partition
-- ARGV    how long handled events are kept in ms, the most events kept, our hooks with spaces around them
-- Result  {1 if more may be left to drop, {hook, its unhandled events, ...}}

-- A hook that only a newer release has may never run again, so it holds the log back for an hour at most.
local WAIT_FOR_NEWER_RELEASE = 3600 * 1000000

local retention, limit = tonumber(ARGV[1]), tonumber(ARGV[2])
local _, written = split_position(head)

local keep_from, backlogs = micros - retention * 1000, {}
for hook in string.gmatch(redis.call('HGET', STATE, 'hooks'), '%S+') do
  local time, handled = split_position(redis.call('HGET', STATE, 'position:' .. hook) or head)
  if handled < written then
    local is_ours = string.find(ARGV[3], ' ' .. hook .. ' ', 1, true)
    keep_from = math.min(keep_from, math.max(time + 1, is_ours and 0 or micros - WAIT_FOR_NEWER_RELEASE))
  end
  backlogs[#backlogs + 1] = hook
  backlogs[#backlogs + 1] = written - handled
end
-- An entry can hold hundreds of events, so only a few hundred are freed in one call.
local ENTRIES, SLICES = 300, 25
local has_more = redis.call('XTRIM', LOG, 'MINID', '~', string.format('%d', keep_from), 'LIMIT', ENTRIES) >= ENTRIES / 2

for slice = 1, written > limit and SLICES or 0 do
  local oldest = redis.call('XRANGE', LOG, '-', '+', 'COUNT', 4)
  local last = oldest[#oldest]
  if not last or written - select(2, split_position(last[1])) < limit then
    break
  end
  redis.call('XTRIM', LOG, 'MINID', string.format('%d', split_position(last[1]) + 1))
  has_more = has_more or slice == SLICES
end

return { head, { has_more and 1 or 0, backlogs } }
