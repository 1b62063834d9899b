-- Adds the next devices to a batch that nobody knows of yet. The first call creates it.
--
-- KEYS    the batch
-- ARGV    the command, the lifetime in ms, the size of the whole batch, the position of the first device,
--         a letter for each device, then the devices on lines, then letters and their statuses in turn
-- Result  when the batch expires

local command, lifetime, total, first, letters, names = unpack(ARGV, 1, 6)
local SENT = 'a'

if first == '0' and not expires then
  expires = string.format('%d', now + lifetime)
  write(STATE, { 'command', command, 'created', now, 'expires', expires, 'sent', 0 })
  write(STATS, { 'SUCCESS', 0, 'FAILED', 0, 'OFFLINE', 0, 'PENDING', 0 })
end
local loaded = redis.call('STRLEN', STEPS)
if not expires or loaded < tonumber(first) then
  return redis.error_reply('TRYAGAIN the start of the batch was lost')
elseif loaded > tonumber(first) then
  return expires
end

local statuses = {}
for i = 7, #ARGV, 2 do
  statuses[ARGV[i]] = ARGV[i + 1]
end

local devices, responses, notes, counts = {}, {}, {}, {}
for device in string.gmatch(names, '[^\n]+') do
  local i = #devices + 1
  local letter = string.sub(letters, i, i)
  local status = statuses[letter]
  devices[i], counts[status] = device, (counts[status] or 0) + 1
  append(responses, device, status)
  -- A reply names a device, and finds its position in the note.
  if letter == SENT then
    append(notes, device, string.format('%d\t%d\t', loaded + i - 1, now))
  end
end

redis.call('RPUSH', TARGETS, unpack(devices))
redis.call('PEXPIREAT', TARGETS, expires)
loaded = redis.call('APPEND', STEPS, letters)
redis.call('PEXPIREAT', STEPS, expires)
write(RESPONSES, responses)
write(NOTES, notes)
count(counts)
if loaded == tonumber(total) then
  finish_if_done()
end
return expires
