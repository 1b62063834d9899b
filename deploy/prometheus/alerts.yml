# Alerts about presenced itself. For alarms about devices, use presenced's alarm rules.
#
# They expect the scrape job to be named presenced. For several fleets, copy the group for each job.
groups:
  - name: presenced
    rules:
      - alert: PresencedDown
        expr: up{job="presenced"} == 0 or absent(up{job="presenced"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: presenced {{ $labels.instance }} does not answer
          description: Without a daemon, no device is announced. See `journalctl -u presenced`.

      # A daemon that has never reached Redis does not serve the gauge at all.
      - alert: PresencedDeaf
        expr: up{job="presenced"} == 1 unless on (job, instance) presenced_hearing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: presenced {{ $labels.instance }} cannot receive reports, or cannot reach Redis
          description: No device times out until it recovers. /readyz gives the cause, and `presenced doctor` the fix.

      - alert: PresencedVerdictsHeld
        expr: presenced_verdicts_held == 1 and presenced_hearing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: presenced {{ $labels.instance }} receives reports, but its timeouts are paused
          description: Another daemon on the same Redis is behind. Fix or stop that one.

      - alert: PresencedKeepsLosingTheFleet
        expr: increase(presenced_gaps_total[30m]) > 5
        labels: { severity: warning }
        annotations:
          summary: presenced {{ $labels.instance }} keeps losing Redis or the broker
          description: Each gap gives silent devices more time, so outages are announced late. The log has the causes.

      - alert: PresencedRedisLostItsData
        expr: increase(presenced_redis_emptied_total[30m]) > 0
        labels: { severity: critical }
        annotations:
          summary: presenced {{ $labels.instance }} found Redis empty
          description: Devices, products and rules are gone. Restore a backup, and turn on appendonly.

      - alert: PresencedRedisErrors
        expr: rate(presenced_redis_errors_total[5m]) > 0 and presenced_hearing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some calls of presenced {{ $labels.instance }} to Redis keep failing
          description: Redis may be full, or its ACL may lack a command. Run `presenced doctor`.

      - alert: PresencedIngestBehind
        expr: presenced_ingest_pending > presenced_ingest_pending_limit / 2
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Reports wait in presenced {{ $labels.instance }}
          description: Redis takes them more slowly than they come. At ingest.max_pending they queue at the broker.

      - alert: PresencedFleetFull
        expr: increase(presenced_ingest_ignored_total{reason="full"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: presenced {{ $labels.instance }} ignores new devices
          description: The fleet has reached presence.max_devices. Raise it, or find the publisher that makes up keys.

      - alert: PresencedSlowAnnouncements
        expr: histogram_quantile(0.9, sum by (job, le) (rate(presenced_offline_delay_seconds_bucket[5m]))) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Offline events come more than a second late
          description: Look at the load on Redis, the broker and the daemon.

      - alert: PresencedHookStuck
        expr: >-
          presenced_hook_backlog > 0
          and (rate(presenced_hook_failures_total[5m]) > 0 or rate(presenced_hook_events_total[5m]) == 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.hook }} hook of presenced {{ $labels.instance }} makes no headway
          description: Its events wait in Redis, up to events.limit. The log has the cause.

      - alert: PresencedEventsLost
        expr: increase(presenced_hook_events_lost_total[30m]) > 0
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.hook }} hook has missed events
          description: They were trimmed at events.limit. Whatever it feeds should read the statuses anew.

      - alert: PresencedDeliveriesParked
        expr: max by (job) (presenced_deliveries_parked) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} messages of alarms, scenes or campaigns could not be delivered"
          description: See `presenced deliveries list --state parked`, and fix the endpoint or its channel.

      - alert: PresencedCampaignHalted
        expr: sum by (job) (presenced_ota_campaigns_halted) > 0
        labels: { severity: warning }
        annotations:
          summary: Too many upgrades have failed, and a campaign has halted
          description: See `presenced ota list`, and `presenced ota devices` for the causes.

      - alert: PresencedHistoryOverBudget
        expr: max by (job) (presenced_history_over_budget) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: History is giving up its oldest entries
          description: Redis is past the memory budget. Give it more memory, or lower history.limit.

      # Every daemon counts the whole fleet, hence max.
      - alert: PresencedFleetDropped
        expr: >-
          max by (job) (presenced_devices{status="online"})
          < 0.8 * (max by (job) (presenced_devices{status="online"} offset 30m) >= 20)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A fifth of the online devices has gone within half an hour
          description: If they have not failed together, check that the broker still passes their messages on.
