# For `promtool test rules`. Each alert has a case that must fire it and ones that must not.
rule_files: [../../compose/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: sustained 5xx is a ticket, and a burst or a trickle is not
    interval: 1m
    input_series:
      - {series: 'hookline_destination_attempts_total{destination="down",status_class="server"}', values: 0+30x40}
      - {series: 'hookline_destination_attempts_total{destination="down",status_class="success"}', values: 0+70x40}
      - {series: 'hookline_destination_attempts_total{destination="burst",status_class="server"}', values: 0x15 900x24}
      - {series: 'hookline_destination_attempts_total{destination="burst",status_class="success"}', values: 0+70x40}
      - {series: 'hookline_destination_attempts_total{destination="trickle",status_class="server"}', values: 0+1x40}
      - {series: 'hookline_destination_attempts_total{destination="trickle",status_class="success"}', values: 0+99x40}
    promql_expr_test:
      - expr: &firing count without (alertstate) (ALERTS{alertstate="firing",alertname!="HooklineMetricsMissing"})
        eval_time: 32m
        exp_samples: [{labels: '{alertname="HooklineSustained5xx",destination="down",severity="ticket"}', value: 1}]
    alert_rule_test:
      - alertname: HooklineSustained5xx
        eval_time: 30m
        exp_alerts:
          - exp_labels: {destination: down, severity: ticket}
            exp_annotations:
              summary: down answers 30% of attempts with 5xx
              action: Tell the receiver's owner. Pause the destination if the repair will outlast its retry budget.

  - name: the webhooks queue is a ticket of its own only if some destinations have no series
    interval: 1m
    input_series:
      - {series: 'hookline_attempts_total{queue="webhooks",status_class="server"}', values: 0+30x60}
      - {series: 'hookline_attempts_total{queue="indexes",status_class="server"}', values: 0+30x60}
      - {series: 'hookline_pending{queue="webhooks"}', values: 0x60}
      - {series: hookline_unlabelled_destinations, values: 0x30 5x29}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HooklineSustained5xxOnQueue",queue="indexes",severity="ticket"}', value: 1}
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="HooklineSustained5xxOnQueue",queue="indexes",severity="ticket"}', value: 1}
          - {labels: '{alertname="HooklineSustained5xxOnQueue",queue="webhooks",severity="ticket"}', value: 1}

  - name: dedup misses are a ticket above 5% of repeats, but one stray miss is not
    interval: 1m
    input_series:
      - {series: 'hookline_sender_dedup_misses_total{sender="six"}', values: 0+6x60}
      - {series: 'hookline_sender_duplicates_total{sender="six"}', values: 0+94x60}
      - {series: 'hookline_sender_dedup_misses_total{sender="four"}', values: 0+4x60}
      - {series: 'hookline_sender_duplicates_total{sender="four"}', values: 0+96x60}
      - {series: 'hookline_sender_dedup_misses_total{sender="stray"}', values: 0x10 1x49}
      - {series: 'hookline_sender_duplicates_total{sender="stray"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: [{labels: '{alertname="HooklineDedupMisses",sender="six",severity="ticket"}', value: 1}]

  - name: a rejected sender is a ticket, and a few forged requests among many are not
    interval: 1m
    input_series:
      - {series: 'hookline_sender_refusals_total{sender="rotated",outcome="rejected"}', values: 0+2x40}
      - {series: 'hookline_sender_accepted_total{sender="rotated"}', values: 500x40}
      - {series: 'hookline_sender_refusals_total{sender="probed",outcome="rejected"}', values: 0+2x40}
      - {series: 'hookline_sender_refusals_total{sender="probed",outcome="deferred"}', values: 0+90x40}
      - {series: 'hookline_sender_accepted_total{sender="probed"}', values: 0+100x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="HooklineSenderRejected",sender="rotated",severity="ticket"}', value: 1}]

  - name: a busy sender is silent after two hours, a nightly one after a day, the self-test never
    interval: 5m
    input_series:
      - {series: 'hookline_sender_accepted_total{sender="busy"}', values: 0+10x360 3600x299}
      - {series: 'hookline_sender_last_accepted_timestamp_seconds{sender="busy"}', values: 0+300x360 108000x299}
      - {series: 'hookline_sender_last_accepted_timestamp_seconds{sender="selftest_loop"}', values: 0x660}
      - {series: 'hookline_sender_accepted_total{sender="nightly"}', values: 500x287 1000x372}
      - {series: 'hookline_sender_last_accepted_timestamp_seconds{sender="nightly"}', values: 0x287 86400x372}
    promql_expr_test:
      - {expr: *firing, eval_time: 31h, exp_samples: []}
      - expr: *firing
        eval_time: 33h
        exp_samples: [{labels: '{alertname="HooklineSenderSilent",sender="busy",severity="ticket"}', value: 1}]
      - expr: *firing
        eval_time: 51h
        exp_samples:
          - {labels: '{alertname="HooklineSenderSilent",sender="busy",severity="ticket"}', value: 1}
          - {labels: '{alertname="HooklineSenderSilent",sender="nightly",severity="ticket"}', value: 1}

  - name: a growing backlog is a ticket, and a draining or scheduled one is not
    interval: 1m
    input_series:
      - {series: 'hookline_pending{queue="webhooks"}', values: 0+100x40}
      - {series: 'hookline_oldest_overdue_seconds{queue="webhooks"}', values: 0+30x40}
      - {series: 'hookline_pending{queue="indexes"}', values: 9000-100x40}
      - {series: 'hookline_oldest_overdue_seconds{queue="indexes"}', values: 900x40}
      - {series: 'hookline_pending{queue="handlers"}', values: 0+100x40}
      - {series: 'hookline_oldest_overdue_seconds{queue="handlers"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="HooklineBacklogGrowing",queue="webhooks",severity="ticket"}', value: 1}]

  - name: metrics that cannot be read are a ticket
    interval: 1m
    input_series:
      - {series: hookline_redis_up, values: 1x20 0x20 1x10 stale}
    promql_expr_test:
      - {expr: &missing 'count(ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: []}
      - {expr: *missing, eval_time: 35m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: *missing, eval_time: 50m, exp_samples: []}
      - {expr: *missing, eval_time: 70m, exp_samples: [{labels: "{}", value: 1}]}
