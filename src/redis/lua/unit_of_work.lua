-- Performs the steps of a unit of work: all of them, or none if a field no longer holds what its writer read.
--
-- A step in ARGV is a verb, the index of its key in KEYS, a count, and that many arguments. The verbs are:
--   EXPECT  pairs of a hash field and the value it must have (empty if it must be absent); these steps come first
--   COUNT   pairs of a hash field and a number to add to it; a field that reaches 0 is deleted
--   EVEN_WHEN_FULL  no arguments; the writes after it are made even when Redis is out of memory
-- Any other verb is one that the calling script defines, or else a Redis command.

local function holds(hash, first, last)
  local fields = {}
  for i = first, last, 2 do
    fields[#fields + 1] = ARGV[i]
  end
  for i, value in ipairs(redis.call('HMGET', hash, unpack(fields))) do
    if (value or '') ~= ARGV[first + 2 * i - 1] then
      return false
    end
  end
  return true
end

-- Runs the steps from ARGV[at] on. Each function in `own_verbs` is called with the indexes in ARGV of its first
-- and last argument. Returns 1 if the work was done, and 0 if an expectation failed.
local function perform_steps(at, own_verbs)
  while at <= #ARGV do
    local verb, key, first = ARGV[at], KEYS[tonumber(ARGV[at + 1])], at + 3
    at = first + tonumber(ARGV[at + 2])
    if verb == 'EXPECT' then
      if not holds(key, first, at - 1) then
        return 0
      end
    elseif verb == 'EVEN_WHEN_FULL' then
      run_even_when_full(key)
    elseif own_verbs[verb] then
      own_verbs[verb](first, at - 1)
    elseif verb == 'COUNT' then
      for i = first, at - 1, 2 do
        if redis.call('HINCRBY', key, ARGV[i], ARGV[i + 1]) == 0 then
          redis.call('HDEL', key, ARGV[i])
        end
      end
    else
      redis.call(verb, key, unpack(ARGV, first, at - 1))
    end
  end
  return 1
end

