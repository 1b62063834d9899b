-- Writes or deletes a rule, and gives its kind a new revision.
--
-- KEYS    the rules of the kind, the revisions, and optionally a hash that keeps deleted rules for a day
-- ARGV    the kind, the name, the JSON (blank deletes it), the most rules allowed, and optionally the
--         JSON that must be stored now (blank for none)
-- Result  {1 if it was done, 0 if the rule does not fit, or -1 if other JSON is stored; 1 if it existed}

local rules, revisions, kind, name, json = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]

local existed = redis.call('HEXISTS', rules, name)
if ARGV[5] and ARGV[5] ~= (redis.call('HGET', rules, name) or '') then
  return { -1, existed }
elseif json == '' then
  local old = redis.call('HGET', rules, name)
  if redis.call('HDEL', rules, name) == 0 then
    return { 1, 0 }
  elseif KEYS[3] then
    if redis.call('HLEN', KEYS[3]) >= tonumber(ARGV[4]) then
      redis.call('DEL', KEYS[3])
    end
    redis.call('HSET', KEYS[3], name, old)
    redis.call('PEXPIRE', KEYS[3], 86400000)
  end
elseif existed == 0 and redis.call('HLEN', rules) >= tonumber(ARGV[4]) then
  return { 0, 0 }
else
  redis.call('HSET', rules, name, json)
end

-- A time is not given out again after Redis has lost its data, as a count would be.
local last = tonumber(redis.call('HGET', revisions, kind)) or 0
redis.call('HSET', revisions, kind, string.format('%d', math.max(micros, last + 1)))
return { 1, existed }
