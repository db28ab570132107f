rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'tuneprof_settings{instance="db1", status="drift"}', values: 0x9 2x70}
      - {series: 'tuneprof_settings{instance="db1", status="ok"}', values: 9x80}
      - {series: 'tuneprof_last_transaction_failed{instance="db1"}', values: 0x9 1x9 0x60}
      - {series: 'tuneprof_failed_settings{instance="db1"}', values: 0x80}
      - {series: 'tuneprof_last_check_timestamp_seconds{instance="db1"}', values: 0x80}
      - {series: 'tuneprof_boot_fallback{instance="db1"}', values: 0x9 1x70}
    alert_rule_test:
      - {eval_time: 5m, alertname: TuneprofFellBack, exp_alerts: []}
      - eval_time: 15m
        alertname: TuneprofFellBack
        exp_alerts:
          - exp_labels: {instance: db1, severity: critical}
            exp_annotations: {summary: "db1 could not boot with its tuning; see `tuneprof status`"}
      - {eval_time: 20m, alertname: TuneprofDrift, exp_alerts: []}
      - eval_time: 30m
        alertname: TuneprofDrift
        exp_alerts:
          - exp_labels: {instance: db1, status: drift, severity: warning}
            exp_annotations: {summary: "db1 has 2 drifted settings; see `tuneprof verify`"}
      - eval_time: 17m
        alertname: TuneprofApplyFailed
        exp_alerts:
          - exp_labels: {instance: db1, severity: warning}
            exp_annotations: {summary: "A change failed on db1; see `tuneprof status`"}
      - {eval_time: 25m, alertname: TuneprofApplyFailed, exp_alerts: []}
      - {eval_time: 59m, alertname: TuneprofNotChecking, exp_alerts: []}
      - eval_time: 70m
        alertname: TuneprofNotChecking
        exp_alerts:
          - exp_labels: {instance: db1, severity: warning}
            exp_annotations: {summary: "db1 has not looked for drift for an hour"}
