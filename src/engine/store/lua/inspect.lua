-- Reads devices with their times.
--
-- KEYS    any one partition, for the rules. Then for each group of devices: the records, the details and the deadlines
--         of their partition, and their status keys
-- ARGV    1 to read their details too, the length of the prefix of the status keys, then the size of each group
-- Result  a line for each, as `describe` in lib/entry.lua writes it; a blank line for an unknown device

-- Matches the record of an online device with a fixed timeout, and with no flag, gateway or connection. It captures
-- `since`, `seen`, `span`, and the product with the device's own timeout.
local PLAIN = '^r\t%d+\t(%d+)\t%l+\t(%-?%d+)\t(%d+)\t([^\t]*\t%d*)\t\t\t\t\t[%d ]*$'

local call, format, match, sub = redis.call, string.format, string.match, string.sub
local name_start, lines, timeouts = ARGV[2] + 1, {}, {}

-- The same line as `describe` gives, without decoding the record. Returns nil unless the device is plain.
local function describe_plain(key, text, details)
  local since, seen, span, settings = match(text, PLAIN)
  if since and timeouts[settings] == nil then
    local product, own = match(settings, '(.*)\t(.*)')
    local d = { product = product, timeout = tonumber(own) }
    timeouts[settings] = not auto_rule_of(product, d.timeout) and format('\t%d\t%s\t\t\t', timeout_of(d))
  end
  local left = since and timeouts[settings] and call('PTTL', key) or -1
  if left >= 0 then
    span = tonumber(span)
    seen = math.min(math.max(since + seen, now + left - span), now)
    return format('%d\t%d', seen, seen + span) .. timeouts[settings] .. (details or '{}') .. '\t' .. text
  end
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
    local key = KEYS[first + 2 + i]
    local line = text and describe_plain(key, text, details[i])
    if text and not line then
      local d = decode(text)
      d.name, d.key = names[i], key
      line = describe(d, details[i], d.rhythm and sub(text, 1, -RHYTHM_SIZE - 1) or text)
    end
    lines[#lines + 1] = line or ''
  end
  first = first + 3 + size
end

return { head, table.concat(lines, '\n') }
