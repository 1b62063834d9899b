-- Lists the devices that the sweep should look at.
--
-- KEYS    the partition
-- ARGV    how far past now to look, the watermark, the most devices of each kind
-- Result  {the outlook, on lines the lapsed devices whose time the watermark has passed, on lines the devices whose
--         deadline is near or past}

local function first(set, last_score)
  return table.concat(redis.call('ZRANGEBYSCORE', set, '-inf', last_score, 'LIMIT', 0, ARGV[3]), '\n')
end

return { head, { outlook(), first(LAPSED, ARGV[2]), first(DEADLINES, now + ARGV[1]) } }
