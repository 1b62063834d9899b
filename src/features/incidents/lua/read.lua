-- Reads the open incidents, and takes forwarded reports.
--
-- KEYS    the state, the open, the records, the forwarded reports
-- ARGV    the most entries of forwarded reports to take
-- Result  {the time, the revision, the incidents' JSON on lines, the entries on lines}

local state, open, records, reports = unpack(KEYS)
local most = tonumber(ARGV[1])

local incidents = redis.call('ZRANGE', open, 0, -1)
for i, id in ipairs(incidents) do
  incidents[i] = redis.call('HGET', records, id)
end

local forwarded = most > 0 and redis.call('LRANGE', reports, 0, most - 1) or {}
if #forwarded > 0 then
  redis.call('LTRIM', reports, #forwarded, -1)
end

local revision = redis.call('HGET', state, 'revision') or ''
return { now, revision, table.concat(incidents, '\n'), table.concat(forwarded, '\n') }
