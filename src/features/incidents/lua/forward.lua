-- Posts the reports that a daemon has received, with the time. Only the latest entries are kept.
--
-- KEYS    the forwarded reports
-- ARGV    one line of text

redis.call('RPUSH', KEYS[1], string.format('%d ', now) .. ARGV[1])
redis.call('LTRIM', KEYS[1], -200, -1)
redis.call('PEXPIRE', KEYS[1], 60000)
