-- Reads where some devices of a batch stand.
--
-- KEYS    the batch
-- ARGV    their positions
-- Result  a line for each: the position, the letter, the device, the time and the details, with tabs between them

local lines = {}
for _, position in ipairs(ARGV) do
  local device = redis.call('LINDEX', TARGETS, position)
  if device then
    local note = string.match(redis.call('HGET', NOTES, device) or '\t\t', '\t.*')
    lines[#lines + 1] = position .. '\t' .. step_at(position) .. '\t' .. device .. note
  end
end
return table.concat(lines, '\n')
