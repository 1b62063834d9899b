# For `promtool test rules`. A value comes each minute. A check with no exp_samples expects no alert.
rule_files: [alerts.yml]
tests:
  - name: a restart is no alert, and a daemon that stays away is
    interval: 1m
    input_series:
      - { series: 'up{job="presenced"}', values: '1 0 1 1 0 0 0' }
      - { series: 'presenced_hearing{job="presenced"}', values: '1x6' }
    promql_expr_test:
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="PresencedDown", alertstate="firing"})' }
      - { eval_time: 5m, expr: 'count(ALERTS{alertname="PresencedDown", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: a job that is not scraped at all
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: '1x5' }
    promql_expr_test:
      - { eval_time: 2m, expr: 'count(ALERTS{alertname="PresencedDown", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: a daemon that has never reached Redis, then hears, then loses the broker
    interval: 1m
    input_series:
      - { series: 'up{job="presenced"}', values: '1x10' }
      - { series: 'presenced_hearing{job="presenced"}', values: '_ _ _ 1 1 0 0 0 1' }
    promql_expr_test:
      - { eval_time: 2m, expr: 'count(ALERTS{alertname="PresencedDeaf", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 5m, expr: 'count(ALERTS{alertname="PresencedDeaf", alertstate="firing"})' }
      - { eval_time: 6m, expr: 'count(ALERTS{alertname="PresencedDeaf", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 8m, expr: 'count(ALERTS{alertname="PresencedDeaf", alertstate="firing"})' }

  - name: a deaf daemon is not also reported for holding verdicts
    interval: 1m
    input_series:
      - { series: 'presenced_verdicts_held', values: '1x10' }
      - { series: 'presenced_hearing', values: '0x4 1x5' }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS{alertname="PresencedVerdictsHeld", alertstate="firing"})' }
      - { eval_time: 8m, expr: 'count(ALERTS{alertname="PresencedVerdictsHeld", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: one gap at the start, and later one a minute
    interval: 1m
    input_series:
      - { series: 'presenced_gaps_total', values: '1x30 2+1x10' }
    promql_expr_test:
      - { eval_time: 30m, expr: 'count(ALERTS{alertname="PresencedKeepsLosingTheFleet", alertstate="firing"})' }
      - { eval_time: 40m, expr: 'count(ALERTS{alertname="PresencedKeepsLosingTheFleet", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: Redis is found empty once
    interval: 1m
    input_series:
      - { series: 'presenced_redis_emptied_total', values: '0x4 1x40' }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS{alertname="PresencedRedisLostItsData", alertstate="firing"})' }
      - { eval_time: 6m, expr: 'count(ALERTS{alertname="PresencedRedisLostItsData", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 40m, expr: 'count(ALERTS{alertname="PresencedRedisLostItsData", alertstate="firing"})' }

  - name: a moment of errors, and later a trickle
    interval: 1m
    input_series:
      - { series: 'presenced_redis_errors_total', values: '0 50x20 51+1x20' }
      - { series: 'presenced_hearing', values: '1x45' }
    promql_expr_test:
      - { eval_time: 17m, expr: 'count(ALERTS{alertname="PresencedRedisErrors", alertstate="firing"})' }
      - { eval_time: 40m, expr: 'count(ALERTS{alertname="PresencedRedisErrors", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: a burst that drains, and one that does not
    interval: 1m
    input_series:
      - { series: 'presenced_ingest_pending', values: '0 900 0 0 600x5' }
      - { series: 'presenced_ingest_pending_limit', values: '1000x10' }
    promql_expr_test:
      - { eval_time: 3m, expr: 'count(ALERTS{alertname="PresencedIngestBehind", alertstate="firing"})' }
      - { eval_time: 7m, expr: 'count(ALERTS{alertname="PresencedIngestBehind", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: disabled devices are ignored on purpose
    interval: 1m
    input_series:
      - { series: 'presenced_ingest_ignored_total{reason="disabled"}', values: '0+5x10' }
      - { series: 'presenced_ingest_ignored_total{reason="full"}', values: '0x5 1+1x5' }
    promql_expr_test:
      - { eval_time: 5m, expr: 'count(ALERTS{alertname="PresencedFleetFull", alertstate="firing"})' }
      - { eval_time: 7m, expr: 'count(ALERTS{alertname="PresencedFleetFull", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: prompt announcements, and then half of them late
    interval: 1m
    input_series:
      - { series: 'presenced_offline_delay_seconds_bucket{le="1.0"}', values: '0+10x20 205+5x30' }
      - { series: 'presenced_offline_delay_seconds_bucket{le="5.0"}', values: '0+10x51' }
      - { series: 'presenced_offline_delay_seconds_bucket{le="+Inf"}', values: '0+10x51' }
    promql_expr_test:
      - { eval_time: 20m, expr: 'count(ALERTS{alertname="PresencedSlowAnnouncements", alertstate="firing"})' }
      - { eval_time: 45m, expr: 'count(ALERTS{alertname="PresencedSlowAnnouncements", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: a busy hook is no alert, and one that stands still is
    interval: 1m
    input_series:
      - { series: 'presenced_hook_backlog{hook="northbound"}', values: '50x30' }
      - { series: 'presenced_hook_events_total{hook="northbound"}', values: '0+100x10 1000x20' }
      - { series: 'presenced_hook_failures_total{hook="northbound"}', values: '0x30' }
    promql_expr_test:
      - { eval_time: 10m, expr: 'count(ALERTS{alertname="PresencedHookStuck", alertstate="firing"})' }
      - { eval_time: 22m, expr: 'count(ALERTS{alertname="PresencedHookStuck", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: a hook that fails in one partition and works in the others
    interval: 1m
    input_series:
      - { series: 'presenced_hook_backlog{hook="northbound"}', values: '50x10' }
      - { series: 'presenced_hook_events_total{hook="northbound"}', values: '0+100x10' }
      - { series: 'presenced_hook_failures_total{hook="northbound"}', values: '0+9x10' }
    promql_expr_test:
      - { eval_time: 8m, expr: 'count(ALERTS{alertname="PresencedHookStuck", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: events are trimmed
    interval: 1m
    input_series:
      - { series: 'presenced_hook_events_lost_total{hook="northbound"}', values: '0x4 70x4' }
    promql_expr_test:
      - { eval_time: 4m, expr: 'count(ALERTS{alertname="PresencedEventsLost", alertstate="firing"})' }
      - { eval_time: 6m, expr: 'count(ALERTS{alertname="PresencedEventsLost", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: two daemons see a tenth go, and then a half
    interval: 1m
    input_series:
      - { series: 'presenced_devices{job="presenced", status="online", instance="a"}', values: '100x30 90x4 50x5' }
      - { series: 'presenced_devices{job="presenced", status="online", instance="b"}', values: '100x30 90x4 50x5' }
    promql_expr_test:
      - { eval_time: 35m, expr: 'count(ALERTS{alertname="PresencedFleetDropped", alertstate="firing"})' }
      - { eval_time: 38m, expr: 'count(ALERTS{alertname="PresencedFleetDropped", alertstate="firing"})', exp_samples: [{ value: 1 }] }

  - name: a handful of devices is too few to judge
    interval: 1m
    input_series:
      - { series: 'presenced_devices{job="presenced", status="online"}', values: '4x30 1x10' }
    promql_expr_test:
      - { eval_time: 38m, expr: 'count(ALERTS{alertname="PresencedFleetDropped", alertstate="firing"})' }

  - name: what waits for a person
    interval: 1m
    input_series:
      - { series: 'presenced_deliveries_parked{job="presenced"}', values: '0 2x20' }
      - { series: 'presenced_ota_campaigns_halted{job="presenced"}', values: '0 1x20' }
      - { series: 'presenced_history_over_budget{job="presenced"}', values: '0 1x20' }
    promql_expr_test:
      - { eval_time: 0m, expr: 'count(ALERTS{alertname="PresencedCampaignHalted", alertstate="firing"})' }
      - { eval_time: 1m, expr: 'count(ALERTS{alertname="PresencedCampaignHalted", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 4m, expr: 'count(ALERTS{alertname="PresencedDeliveriesParked", alertstate="firing"})' }
      - { eval_time: 6m, expr: 'count(ALERTS{alertname="PresencedDeliveriesParked", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 9m, expr: 'count(ALERTS{alertname="PresencedHistoryOverBudget", alertstate="firing"})' }
      - { eval_time: 17m, expr: 'count(ALERTS{alertname="PresencedHistoryOverBudget", alertstate="firing"})', exp_samples: [{ value: 1 }] }
