-- Lists the alarms that commits have changed.
--
-- KEYS    the state, the changes, the firing, the resolved
-- ARGV    how many commits the caller knows of, or -1
-- Result  {the number of commits, how many alarms are firing or resolved, the lines that the later
--         commits listed, or nil if they are no longer all listed}

local state, changes, firing, resolved = unpack(KEYS)
local commits, known = tonumber(redis.call('HGET', state, 'commits')) or 0, tonumber(ARGV[1])

local missed = known >= 0 and commits - known or -1
local entries = missed > 0 and redis.call('LRANGE', changes, -missed, -1) or {}
local listed = redis.call('ZCARD', firing) + redis.call('ZCARD', resolved) + (redis.call('HGET', state, 'firing') or 0)
return { commits, listed, #entries == missed and table.concat(entries, '\n') }
