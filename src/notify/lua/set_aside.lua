-- Parks deliveries, and takes them out of their queues.
--
-- KEYS    the outbox
-- ARGV    its limits, the reason, then ids, of which none is in a bundle

run_even_when_full(STATE)
for i = 4, #ARGV do
  park(ARGV[i], ARGV[3])
end
trim_parked()
