-- Puts entries at the head of devices' histories. This is the whole cost of keeping a payload.
--
-- KEYS    the lists
-- ARGV    the most entries in a list, a mode, 1 if some entries may be there already, each list's
--         number of entries in two bytes, then the entries of each list with the oldest first
-- Result  the indexes (from 0) of the lists that took nothing: they are missing, or are not lists
--
-- Modes: 'create' makes a missing list, 'extend' does not, and 'replace' also lets no list grow
-- beyond FEW entries. With 'shrink', a list gives up two old entries for each new one, down to LATEST.

local FEW, LATEST, SEARCHED = 10, 4, '200'

local limit, mode, is_repeat, counts = tonumber(ARGV[1]), ARGV[2], ARGV[3] == '1', ARGV[4]
local command = mode == 'create' and 'LPUSH' or 'LPUSHX'
local KEYS, ARGV, type, call, byte, last, missed = KEYS, ARGV, type, redis.pcall, string.byte, 4, {}

for i = 1, #KEYS do
  local key, first = KEYS[i], last + 1
  local high, low = byte(counts, 2 * i - 1, 2 * i)
  last = last + high * 256 + low
  if is_repeat then
    -- A list takes its entries in order, so all before the newest that it has are there too.
    for at = last, first, -1 do
      if type(call('LPOS', key, ARGV[at], 'MAXLEN', SEARCHED)) == 'number' then
        first = at + 1
        break
      end
    end
  end
  if first <= last then
    local length = first == last and call(command, key, ARGV[last]) or call(command, key, unpack(ARGV, first, last))
    local has_failed = type(length) == 'table'
    if has_failed and not string.find(length.err, 'WRONGTYPE') then
      return length
    elseif length == 0 or has_failed then
      missed[#missed + 1] = i - 1
    else
      local most = mode == 'replace' and math.min(math.max(length - (last - first + 1), FEW), limit) or limit
      if mode == 'shrink' then
        most = math.min(math.max(length - 2 * (last - first + 1), LATEST), limit)
      end
      if length > most then
        call('LTRIM', key, '0', string.format('%d', most - 1))
      end
    end
  end
end

return missed
