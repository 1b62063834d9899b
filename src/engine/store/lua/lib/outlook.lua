-- What the scripts of the sweep share.

-- What PTTL answers for a key that does not exist.
local GONE = -2

-- Asks about all status keys in one call, which saves a call for each when a whole fleet has fallen silent.
local function are_all_keys_gone()
  return redis.call('EXISTS', status_key(1)) == 0 and redis.call('EXISTS', unpack(KEYS, FIRST_STATUS_KEY)) == 0
end

-- When the sweep next has work: {now, first deadline, first verdict, first to settle, 1 if timeouts
-- are still being applied}. A time is nil where there is none.

local function outlook()
  local function first(set)
    return tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or false
  end
  return { now, first(DEADLINES), first(LAPSED), first(SETTLING), redis.call('HEXISTS', STATE, 'retime') }
end

