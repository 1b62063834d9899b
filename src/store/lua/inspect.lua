-- Reads devices with their times.
--
-- KEYS    the partition, then a status key for each device
-- ARGV    the devices
-- Result  a line for each: last seen, deadline, timeout, its source and the record, with tabs
--         between them; a blank line for an unknown device

local lines = {}
for i, text in ipairs(redis.call('HMGET', RECORDS, unpack(ARGV))) do
  lines[i] = ''
  if text then
    local d = decode(text)
    d.name, d.key = ARGV[i], status_key(i)
    catch_up(d)
    local timeout, source = timeout_of(d)
    local deadline = d.reachable and (d.due or deadline_of(d)) or nil
    lines[i] = table.concat({ number_or_blank(d.seen), number_or_blank(deadline), timeout, source, text }, '\t')
  end
end

return { head, table.concat(lines, '\n') }
