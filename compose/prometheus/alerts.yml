# Every alert is a ticket. Hookline pages by itself, once for each incident.
groups:
  - name: hookline
    rules:
      - alert: HooklineSustained5xx
        expr: |
          sum without (status_class) (rate(hookline_destination_attempts_total{status_class="server"}[10m]))
            / sum without (status_class) (rate(hookline_destination_attempts_total[10m])) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.destination }} answers {{ $value | humanizePercentage }} of attempts with 5xx"
          action: Tell the receiver's owner. Pause the destination if the repair will outlast its retry budget.

      # For index writes, handlers, and destinations that have no series of their own.
      - alert: HooklineSustained5xxOnQueue
        expr: |
          sum without (status_class) (rate(hookline_attempts_total{status_class="server"}[10m]))
            / sum without (status_class) (rate(hookline_attempts_total[10m])) > 0.1
          unless (hookline_pending{queue="webhooks"} and ignoring (queue) hookline_unlabelled_destinations == 0)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts on the {{ $labels.queue }} queue meet a server error"
          action: The console's overview lists the failing destinations and senders first.

      - alert: HooklineDedupMisses
        expr: |
          rate(hookline_sender_dedup_misses_total[1h])
            / (rate(hookline_sender_dedup_misses_total[1h]) + rate(hookline_sender_duplicates_total[1h])) > 0.05
          and increase(hookline_sender_dedup_misses_total[1h]) >= 5
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of repeats from {{ $labels.sender }} get past dedup"
          action: The index is still right. Check that the sender's id stays the same when it redelivers.

      - alert: HooklineSenderRejected
        expr: |
          sum without (outcome) (rate(hookline_sender_refusals_total{outcome="rejected"}[10m]))
            > 0.1 * rate(hookline_sender_accepted_total[10m])
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Requests from {{ $labels.sender }} are being rejected"
          action: The sender's view in the console gives the reason. A rotated secret is the usual one.

      # The self-test of the compose kit sends only when someone runs it.
      - alert: HooklineSenderSilent
        expr: |
          time() - hookline_sender_last_accepted_timestamp_seconds{sender!="selftest_loop"} > 26 * 3600
          or (
            time() - hookline_sender_last_accepted_timestamp_seconds > 2 * 3600
            and increase(hookline_sender_accepted_total[2h] offset 1d) >= 20
          )
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "No event from {{ $labels.sender }} for {{ $value | humanizeDuration }}"
          action: Check that the sender has not disabled the webhook, then run hookline reconcile.

      # Scheduled events and waiting retries are pending too, so growth alone is no sign of trouble.
      - alert: HooklineBacklogGrowing
        expr: deriv(hookline_pending[15m]) > 0 and hookline_oldest_overdue_seconds > 60
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The backlog of the {{ $labels.queue }} queue is growing"
          action: Add workers, or raise the concurrency or rate_limit of the destination that is behind.

      - alert: HooklineMetricsMissing
        expr: hookline_redis_up == 0 or absent(hookline_redis_up)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Hookline's metrics cannot be read, so its other alerts cannot fire
          action: Check that the console runs, that it reaches Redis, and that Prometheus has its password.
