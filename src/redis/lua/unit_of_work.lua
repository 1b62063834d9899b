-- Performs the steps of a unit of work: all of them, or none if a field no longer holds what its writer read.
--
-- A step in ARGV is a verb, the index of its key in KEYS, and its arguments, packed. The verbs are:
--   EXPECT  pairs of a hash field and the value it must have (empty if it must be absent); these steps come first
--   COUNT   pairs of a hash field and a number to add to it; a field that reaches 0 is deleted
--   EVEN_WHEN_FULL  no arguments; the writes after it are made even when Redis is out of memory
-- Any other verb is one that the calling script defines, or else a Redis command.

local function holds(hash, expected)
  local fields = {}
  for i = 1, #expected / 2 do
    fields[i] = expected[2 * i - 1]
  end
  local values = redis.call('HMGET', hash, unpack(fields))
  for i = 1, #values do
    if (values[i] or '') ~= expected[2 * i] then
      return false
    end
  end
  return true
end

local function count(hash, changes)
  for i = 1, #changes, 2 do
    if redis.call('HINCRBY', hash, changes[i], changes[i + 1]) == 0 then
      redis.call('HDEL', hash, changes[i])
    end
  end
end

-- Runs the steps from ARGV[first] on. Each function in `own_verbs` is called with a list of its arguments. Returns 1 if
-- the work was done, and 0 if an expectation failed.
local function perform_steps(first, own_verbs)
  for at = first, #ARGV, 3 do
    local verb, key, packed = ARGV[at], KEYS[tonumber(ARGV[at + 1])], ARGV[at + 2]
    if verb == 'EXPECT' then
      if not holds(key, { cmsgpack.unpack(packed) }) then
        return 0
      end
    elseif verb == 'EVEN_WHEN_FULL' then
      run_even_when_full(key)
    elseif own_verbs[verb] then
      own_verbs[verb]({ cmsgpack.unpack(packed) })
    elseif verb == 'COUNT' then
      count(key, { cmsgpack.unpack(packed) })
    else
      redis.call(verb, key, cmsgpack.unpack(packed))
    end
  end
  return 1
end
