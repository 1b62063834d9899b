-- Takes one bundle apart.
--
-- KEYS    the outbox
-- ARGV    its limits, then the bundle's id

run_even_when_full(STATE)
unbundle(ARGV[3])
