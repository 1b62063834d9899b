-- Adds blocks to a partition's journal of activity, and drops the oldest beyond its size.
--
-- KEYS    the partition's state, the journal
-- ARGV    1 if the blocks hold entries and 0 if they only hide some, the most bytes, how long the journal is kept, then
--         the blocks
-- Result  nothing

local state, journal, has_entries = KEYS[1], KEYS[2], ARGV[1] == '1'

local exists = redis.call('EXISTS', journal) == 1
if not has_entries then
  if not exists then
    return
  end
  -- A deletion frees memory, and must not wait for any.
  run_even_when_full(state)
end

local size = exists and tonumber(redis.call('HGET', state, 'journal')) or 0
for i = 4, #ARGV do
  size = size + #ARGV[i]
  redis.call('RPUSH', journal, ARGV[i])
end
while size > tonumber(ARGV[2]) do
  local oldest = redis.call('LINDEX', journal, 0)
  size = oldest and size - #oldest or 0
  redis.call('LTRIM', journal, 1, -1)
end
redis.call('HSET', state, 'journal', size)
if has_entries then
  redis.call('PEXPIRE', journal, ARGV[3])
end
