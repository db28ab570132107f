# Example rules for the metrics that tuneprof.service writes to its metrics_file.
groups:
  - name: tuneprof
    rules:
      - alert: TuneprofDrift
        expr: tuneprof_settings{status="drift"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} drifted settings; see `tuneprof verify`"
      - alert: TuneprofApplyFailed
        expr: tuneprof_last_transaction_failed == 1 or tuneprof_failed_settings > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A change failed on {{ $labels.instance }}; see `tuneprof status`"
      - alert: TuneprofFellBack
        expr: tuneprof_boot_fallback == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} could not boot with its tuning; see `tuneprof status`"
      - alert: TuneprofNotChecking
        expr: time() - tuneprof_last_check_timestamp_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not looked for drift for an hour"
