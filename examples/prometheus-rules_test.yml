# Run with: promtool test rules prometheus-rules_test.yml
# In each test, instance a is in trouble and instance b, which is similar, is not.
rule_files: [prometheus-rules.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="weir",instance="a"}', values: 0x30}
      - {series: 'up{job="weir",instance="b"}', values: 1x30}
    alert_rule_test:
      - alertname: WeirDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, job: weir}
            exp_annotations:
              summary: Weir does not answer scrapes. Read its log, and check the monitoring token.

  - interval: 1m
    input_series:
      - {series: 'weir_engine_healthy{instance="a"}', values: 1 0x30}
      - {series: 'weir_engine_healthy{instance="b"}', values: 1x30}
    alert_rule_test:
      - alertname: WeirDiskFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The disk failed and writes are refused. Repair it and restart Weir.

  - interval: 1m
    input_series:
      - {series: 'weir_disk_free_bytes{instance="a"}', values: 99x30}
      - {series: 'weir_disk_reserved_bytes{instance="a"}', values: 100x30}
      - {series: 'weir_disk_free_bytes{instance="b"}', values: 101x30}
      - {series: 'weir_disk_reserved_bytes{instance="b"}', values: 100x30}
    alert_rule_test:
      - alertname: WeirDiskFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Events are refused for lack of space. Free some, or truncate a topic.

  - interval: 1m
    input_series:
      - {series: 'weir_disk_free_bytes{instance="a"}', values: 10000-50x90}
      - {series: 'weir_disk_reserved_bytes{instance="a"}', values: 100x90}
      - {series: 'weir_disk_free_bytes{instance="b"}', values: 10000-5x90}
      - {series: 'weir_disk_reserved_bytes{instance="b"}', values: 100x90}
    alert_rule_test:
      - alertname: WeirDiskFilling
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: At this rate the disk is full within six hours. Add space or shorten retention.

  - interval: 1m
    input_series:
      - {series: 'weir_journal_sync_duration_seconds_bucket{le="0.1",instance="a"}', values: 0+900x30}
      - {series: 'weir_journal_sync_duration_seconds_bucket{le="1",instance="a"}', values: 0+1000x30}
      - {series: 'weir_journal_sync_duration_seconds_bucket{le="+Inf",instance="a"}', values: 0+1000x30}
      - {series: 'weir_journal_sync_duration_seconds_bucket{le="0.1",instance="b"}', values: 0+999x30}
      - {series: 'weir_journal_sync_duration_seconds_bucket{le="1",instance="b"}', values: 0+1000x30}
      - {series: 'weir_journal_sync_duration_seconds_bucket{le="+Inf",instance="b"}', values: 0+1000x30}
    alert_rule_test:
      - alertname: WeirSlowSyncs
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: One sync in a hundred takes over 100 ms, and publishers wait for it. Check the disk.

  - interval: 1m
    input_series:
      - {series: 'weir_http_requests_total{status="200",instance="a"}', values: 0+1000x30}
      - {series: 'weir_http_requests_total{status="400",instance="a"}', values: 0x30}
      - {series: 'weir_http_requests_total{status="503",instance="a"}', values: 0+50x30}
      - {series: 'weir_http_requests_total{status="200",instance="b"}', values: 0+1000x30}
      - {series: 'weir_http_requests_total{status="400",instance="b"}', values: 0+500x30}
      - {series: 'weir_http_requests_total{status="503",instance="b"}', values: 0+1x30}
    alert_rule_test:
      - alertname: WeirServerErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Over 1% of requests fail with a 5xx status.

  - interval: 1m
    input_series:
      - {series: 'weir_redis_up{instance="a"}', values: 0x30}
      - {series: 'weir_redis_up{instance="b"}', values: 1 1 1 1 1 0 1}
    alert_rule_test:
      - alertname: WeirRedisDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Redis does not answer, so events that carry an id are refused.

  - interval: 1m
    input_series:
      - {series: 'weir_topic_dedup_shortfall_seconds{topic="orders",instance="a"}', values: 60x30}
      - {series: 'weir_topic_dedup_shortfall_seconds{topic="orders",instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: WeirDedupWindowShortened
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, topic: orders}
            exp_annotations:
              summary: A late retry to topic orders could be stored twice. Its description says why.

  - interval: 1m
    input_series:
      - {series: 'weir_transaction_oldest_age_seconds{instance="a"}', values: 0+60x30}
      - {series: 'weir_transaction_oldest_age_seconds{instance="b"}', values: 20x30}
    alert_rule_test:
      - alertname: WeirTransactionOpenLong
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: A transaction has held readers up for five minutes. GET /v1/transactions names it.

  - interval: 1m
    input_series:
      - {series: 'weir_group_stalled_seconds{group="(other)",instance="a"}', values: 0+60x30}
      - {series: 'weir_group_stalled_seconds{group="(other)",instance="b"}', values: 15x30}
    alert_rule_test:
      - alertname: WeirGroupStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, group: (other)}
            exp_annotations:
              summary: Group (other) has events waiting and has finished none for ten minutes.

  - interval: 1m
    input_series:
      - {series: 'weir_group_lag_events{group="billing",instance="a"}', values: 20000+100x30}
      - {series: 'weir_group_lag_events{group="billing",instance="b"}', values: 90000-100x30}
    alert_rule_test:
      - alertname: WeirGroupFallingBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, group: billing}
            exp_annotations:
              summary: The lag of group billing is large and growing. Add consumers.

  - interval: 1m
    input_series:
      - {series: 'weir_group_missed_events{group="billing",instance="a"}', values: 0 0 7 7 0x30}
      - {series: 'weir_group_gaps_total{group="billing",instance="a"}', values: 0 0 0 0 1x30}
      - {series: 'weir_group_missed_events{group="billing",instance="b"}', values: 0x30}
      - {series: 'weir_group_gaps_total{group="billing",instance="b"}', values: 3x30}
    alert_rule_test:
      - alertname: WeirGroupMissedEvents
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, group: billing}
            exp_annotations:
              summary: Retention removed events before group billing finished them. Its description lists the gaps.
      - alertname: WeirGroupMissedEvents
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, group: billing}
            exp_annotations:
              summary: Retention removed events before group billing finished them. Its description lists the gaps.

  - interval: 1m
    input_series:
      - {series: 'weir_group_dead_letters_total{group="billing",instance="a"}', values: 0 0 2x30}
      - {series: 'weir_group_dead_letters_total{group="billing",instance="b"}', values: 5 5 0x30}
    alert_rule_test:
      - alertname: WeirDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, group: billing}
            exp_annotations:
              summary: Group billing gave up on events. Read its dead letters, then redrive them.

  - interval: 1m
    input_series:
      - {series: 'weir_job_state{kind="source",name="bank",state="failed",instance="a"}', values: 1x30}
      - {series: 'weir_job_state{kind="source",name="bank",state="paused",instance="a"}', values: 0x30}
      - {series: 'weir_job_state{kind="source",name="bank",state="failed",instance="b"}', values: 0x30}
      - {series: 'weir_job_state{kind="source",name="bank",state="paused",instance="b"}', values: 1x30}
    alert_rule_test:
      - alertname: WeirJobFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, kind: source, name: bank, state: failed}
            exp_annotations:
              summary: The source bank has stopped. Its last_error gives the remedy.

  - interval: 1m
    input_series:
      - {series: 'weir_job_state{kind="rule",name="large",state="retrying",instance="a"}', values: 1 1 1 0 1x30}
      - {series: 'weir_job_state{kind="rule",name="large",state="starting",instance="a"}', values: 0 0 0 1 0x30}
      - {series: 'weir_job_state{kind="rule",name="large",state="retrying",instance="b"}', values: 1 1 0x30}
      - {series: 'weir_job_state{kind="rule",name="large",state="starting",instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: WeirJobRetrying
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: rule, name: large}
            exp_annotations:
              summary: The rule large has not been able to run for five minutes. See its last_error.

  - interval: 1m
    input_series:
      - {series: 'weir_source_lag_seconds{source="bank",instance="a"}', values: 90x30}
      - {series: 'weir_source_lag_seconds{source="bank",instance="b"}', values: 90 90 2x30}
    alert_rule_test:
      - alertname: WeirSourceLagging
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: bank}
            exp_annotations:
              summary: Source bank is over a minute behind its database.

  - interval: 1m
    input_series:
      - {series: 'weir_source_retained_wal_bytes{source="bank",instance="a"}', values: 6000000000x30}
      - {series: 'weir_source_retained_wal_bytes{source="bank",instance="b"}', values: 5000000000x30}
    alert_rule_test:
      - alertname: WeirSourceRetainsWAL
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, source: bank}
            exp_annotations:
              summary: The slot of source bank holds over 5 GiB of WAL, which can fill the database's disk.
