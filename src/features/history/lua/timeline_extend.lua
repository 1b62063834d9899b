-- Adds transitions to the timelines of devices that exist. `store/timelines.rs` has the format.
--
-- KEYS    the partition's records and timelines
-- ARGV    the most transitions in a timeline, the number past which one may not grow, then the devices,
--         packed, and their new transitions, packed
-- Result  a letter for each device: n if all were new, r if some were repeats, g if it is gone

local WIDTH = 12

local records, timelines = KEYS[1], KEYS[2]
local limit, growth = tonumber(ARGV[1]) * WIDTH, tonumber(ARGV[2]) * WIDTH

local names, added = { cmsgpack.unpack(ARGV[3]) }, { cmsgpack.unpack(ARGV[4]) }
local exists, stored = redis.call('HMGET', records, unpack(names)), redis.call('HMGET', timelines, unpack(names))

local written, outcomes = {}, {}
for i, name in ipairs(names) do
  local old, new, start = stored[i] or '', added[i], 1
  if old ~= '' then
    local last_at, last_seq = struct.unpack('>I6I4', old, #old - WIDTH + 1)
    while start <= #new do
      local at, seq = struct.unpack('>I6I4', new, start)
      if at > last_at or (at == last_at and seq > last_seq) then
        break
      end
      start = start + WIDTH
    end
  end
  outcomes[i] = not exists[i] and 'g' or start > 1 and 'r' or 'n'
  if exists[i] and start <= #new then
    local timeline, most = old .. string.sub(new, start), math.min(limit, math.max(#old, growth))
    written[#written + 1] = name
    written[#written + 1] = #timeline > most and string.sub(timeline, -most) or timeline
  end
end

if #written > 0 then
  redis.call('HSET', timelines, unpack(written))
end
return table.concat(outcomes)
