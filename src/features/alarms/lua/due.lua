-- Finds alarms that are due, after making due some whose gateway's alarm or incident has ended.
-- It also trims the list of changes.
--
-- KEYS    the state, the due, the lifted, the covered, the firing, the backfills, the changes
-- ARGV    the most to find
-- Result  {the time that the pass under way (or a new one) runs up to, ms until the next is due (-1
--         for none), alarms firing, the pass's drafts, the revisions last applied, {id\tdevice},
--         {'', a rule, the progress of its backfill, ...}}

local state, due, lifted, covered, firing, backfills, changes = unpack(KEYS)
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
local first = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
return {
  cutoff, first and math.max(first - now, 0) or -1, redis.call('ZCARD', firing) + (packed or 0), drafts or '',
  revisions or '', redis.call('ZRANGEBYSCORE', due, '-inf', cutoff, 'LIMIT', 0, limit),
  { '', unpack(redis.call('HGETALL', backfills)) },
}
