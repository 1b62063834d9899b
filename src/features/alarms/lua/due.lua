-- Finds alarms that are due, after making due some whose gateway's alarm or incident has ended.
-- It also trims the list of changes.
--
-- KEYS    the state, the due, the lifted, the covered, the firing, the backfills, the changes, the
--         due together
-- ARGV    the most to find
-- Result  {the time that the pass under way (or a new one) runs up to, ms until the next is due (-1
--         for none), alarms firing, the pass's drafts, the revisions last applied, 1 if more are due,
--         {{id\tdevice}, {members of the due together}, {'', a rule, the progress of its backfill, ...}}}

-- About the length of an id and a device.
local LINE_BYTES = 32

local state, due, lifted, covered, firing, backfills, changes, together = unpack(KEYS)
local limit = tonumber(ARGV[1])

redis.call('LTRIM', changes, -256, -1)

local room = limit
for _, cover in ipairs(redis.call('SRANDMEMBER', lifted, limit)) do
  local entries = redis.call('ZRANGEBYLEX', covered, '[' .. cover .. '\t', '(' .. cover .. '\n', 'LIMIT', 0, room)
  for _, entry in ipairs(entries) do
    redis.call('ZADD', due, 'NX', now, string.sub(entry, #cover + 2))
    redis.call('ZREM', covered, entry)
  end
  room = room - #entries
  if room == 0 then
    break
  end
  redis.call('SREM', lifted, cover)
end

local cutoff, drafts, revisions, packed = unpack(redis.call('HMGET', state, 'cutoff', 'drafts', 'revisions', 'firing'))
cutoff = tonumber(cutoff) or now
local single, shared = redis.call('ZRANGEBYSCORE', due, '-inf', cutoff, 'LIMIT', 0, limit), {}
local lines, due_together = #single, redis.call('ZCOUNT', together, '-inf', cutoff)
while lines < limit / 2 and #shared < due_together do
  shared[#shared + 1] = redis.call('ZRANGE', together, #shared, #shared)[1]
  lines = lines + #shared[#shared] / LINE_BYTES
end

local function first(set)
  return tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or math.huge
end
local next_due = math.min(first(due), first(together))
return {
  cutoff, next_due < math.huge and math.max(next_due - now, 0) or -1, redis.call('ZCARD', firing) + (packed or 0),
  drafts or '', revisions or '', (#single == limit or #shared < due_together) and 1 or 0,
  { single, shared, { '', unpack(redis.call('HGETALL', backfills)) } },
}
