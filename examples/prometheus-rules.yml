# Alert rules for Weir. The thresholds are starting points; docs/monitoring.md describes the metrics.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Weir does not answer scrapes. Read its log, and check the monitoring token.

      - alert: WeirDiskFailed
        expr: weir_engine_healthy == 0
        labels: {severity: critical}
        annotations:
          summary: The disk failed and writes are refused. Repair it and restart Weir.

      - alert: WeirDiskFull
        expr: weir_disk_free_bytes < weir_disk_reserved_bytes
        labels: {severity: critical}
        annotations:
          summary: Events are refused for lack of space. Free some, or truncate a topic.

      - alert: WeirDiskFilling
        expr: predict_linear(weir_disk_free_bytes[1h], 6 * 3600) < weir_disk_reserved_bytes
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk is full within six hours. Add space or shorten retention.

      - alert: WeirSlowSyncs
        expr: histogram_quantile(0.99, rate(weir_journal_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One sync in a hundred takes over 100 ms, and publishers wait for it. Check the disk.

      - alert: WeirServerErrors
        expr: |
          sum without (method, route, status) (rate(weir_http_requests_total{status=~"5.."}[5m]))
            / sum without (method, route, status) (rate(weir_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail with a 5xx status.

      - alert: WeirRedisDown
        expr: weir_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis does not answer, so events that carry an id are refused.

      - alert: WeirDedupWindowShortened
        expr: weir_topic_dedup_shortfall_seconds > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A late retry to topic {{ $labels.topic }} could be stored twice. Its description says why.

      - alert: WeirTransactionOpenLong
        expr: weir_transaction_oldest_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: A transaction has held readers up for five minutes. GET /v1/transactions names it.

      - alert: WeirGroupStalled
        expr: weir_group_stalled_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} has events waiting and has finished none for ten minutes.

      - alert: WeirGroupFallingBehind
        expr: weir_group_lag_events > 10000 and deriv(weir_group_lag_events[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The lag of group {{ $labels.group }} is large and growing. Add consumers.

      - alert: WeirGroupMissedEvents
        expr: weir_group_missed_events > 0 or increase(weir_group_gaps_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Retention removed events before group {{ $labels.group }} finished them. Its description lists the gaps.

      - alert: WeirDeadLetters
        expr: increase(weir_group_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} gave up on events. Read its dead letters, then redrive them.

      - alert: WeirJobFailed
        expr: weir_job_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} has stopped. Its last_error gives the remedy.

      - alert: WeirJobRetrying
        expr: sum without (state) (weir_job_state{state=~"starting|retrying"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} has not been able to run for five minutes. See its last_error.

      - alert: WeirSourceLagging
        expr: weir_source_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} is over a minute behind its database.

      - alert: WeirSourceRetainsWAL
        expr: weir_source_retained_wal_bytes > 5 * 1024^3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The slot of source {{ $labels.source }} holds over 5 GiB of WAL, which can fill the database's disk.
