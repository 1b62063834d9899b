-- Reads devices with their times.
--
-- KEYS    any one partition, for the rules. Then for each group of devices: the records, the details and the deadlines
--         of their partition, and their status keys
-- ARGV    1 to read their details too, the length of the prefix of the status keys, then the size of each group
-- Result  {a line for each, the time, the TTL of each one's status key if it was read and else -1}
--
-- A line is as `describe` in lib/entry.lua writes it, and is blank for an unknown device. A plain device (see PLAIN)
-- has `?` in place of its last report's time, and no deadline. The caller then works both out from the record and the
-- TTL, which costs far less there than here.

-- Matches the record of a device with a fixed timeout, and with no gateway, no connection and no flag but `r`. It
-- captures that flag, and the product with the device's own timeout.
local PLAIN = '^(r?)\t%d+\t%d+\t%l+\t%-?%d*\t%d*\t([^\t]*\t%d*)\t\t\t\t\t[%d ]*$'

local call, match, sub = redis.call, string.match, string.sub
local name_start, parts, ttls, line_starts = ARGV[2] + 1, {}, {}, {}

-- What comes before the details in a plain device's line. It is false if the device's timeout is learned.
local function start_of_line(settings)
  if line_starts[settings] == nil then
    local product, own = match(settings, '(.*)\t(.*)')
    local d = { product = product, timeout = tonumber(own) }
    line_starts[settings] = not auto_rule_of(product, d.timeout) and string.format('?\t\t%d\t%s\t\t\t', timeout_of(d))
  end
  return line_starts[settings]
end

local function add_device(name, key, text, details)
  local flag, settings = match(text, PLAIN)
  local start, last = flag and start_of_line(settings), #parts
  local left = start and flag == 'r' and call('PTTL', key) or -1
  if start and (left >= 0 or flag == '') then
    parts[last + 1], parts[last + 2], parts[last + 3], parts[last + 4] = start, details or '{}', '\t', text
  else
    local d = decode(text)
    d.name, d.key = name, key
    parts[last + 1] = describe(d, details, d.rhythm and sub(text, 1, -RHYTHM_SIZE - 1) or text)
  end
  return left
end

local first = FIRST_STATUS_KEY
for group = 3, #ARGV do
  local size, names = tonumber(ARGV[group]), {}
  RECORDS, DETAILS, DEADLINES = unpack(KEYS, first, first + 2)
  for i = 1, size do
    names[i] = sub(KEYS[first + 2 + i], name_start)
  end
  local details = ARGV[1] == '1' and call('HMGET', DETAILS, unpack(names)) or {}
  for i, text in ipairs(call('HMGET', RECORDS, unpack(names))) do
    ttls[#ttls + 1] = text and add_device(names[i], KEYS[first + 2 + i], text, details[i]) or -1
    parts[#parts + 1] = '\n'
  end
  first = first + 3 + size
end

return { head, { table.concat(parts), now, ttls } }
