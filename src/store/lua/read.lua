-- Reads the log.
--
-- KEYS    the partition
-- ARGV    the position to read after, or the name of a hook to read after its own; about how many
--         events to read
-- Result  {the position read after, the one that the entries follow on from, the time in
--         microseconds, {position, events on lines, ...}}
--
-- The two positions differ when entries between them are gone.

local from, wanted = ARGV[1], tonumber(ARGV[2])
if not split_position(from) then
  from = redis.call('HGET', STATE, 'position:' .. from) or head
end

local entries, follows, last = {}, head, from
local start
while last ~= head do
  -- An entry holds from one event to hundreds, so a few are fetched at a time.
  local fetched = redis.call('XRANGE', LOG, '(' .. last, '+', 'COUNT', 4)
  if #fetched == 0 then
    break
  end
  if not start then
    follows = fetched[1][2][2]
    start = select(2, split_position(follows))
  end
  for _, entry in ipairs(fetched) do
    last = entry[1]
    entries[#entries + 1] = last
    entries[#entries + 1] = entry[2][4]
  end
  if select(2, split_position(last)) - start >= wanted then
    break
  end
end

return { head, { from, follows, micros, entries } }
