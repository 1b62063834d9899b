-- Searches one slice of the audit trail, from the newest entry back.
--
-- KEYS    the trail
-- ARGV    the earliest time, the time before which to start, how many matches to skip, how many to return,
--         and JSON lists of texts. An entry matches if it holds one text of each list
-- Result  {how many matched, the time before which to go on or a blank, the wanted matches on lines}

local SLICE = 2000
local skip, size, needles = tonumber(ARGV[3]), tonumber(ARGV[4]), cjson.decode(ARGV[5])

local function matches(entry)
  for _, texts in ipairs(needles) do
    local has_one = false
    for _, text in ipairs(texts) do
      has_one = has_one or string.find(entry, text, 1, true) ~= nil
    end
    if not has_one then
      return false
    end
  end
  return true
end

if #needles == 0 and size == 0 then
  return { redis.call('ZCOUNT', KEYS[1], ARGV[1], '(' .. ARGV[2]), '', '' }
end
local slice = redis.call('ZREVRANGEBYSCORE', KEYS[1], '(' .. ARGV[2], ARGV[1], 'WITHSCORES', 'LIMIT', 0, SLICE)
local count, found = 0, {}
for i = 1, #slice, 2 do
  if matches(slice[i]) then
    count = count + 1
    if count > skip and #found < size then
      found[#found + 1] = slice[i]
    end
  end
end
return { count, #slice == 2 * SLICE and slice[#slice] or '', table.concat(found, '\n') }
