# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../../deploy/prometheus/rules.yml]

tests:
  - name: a fallback that seldom fails, and often declines
    interval: 1m
    input_series:
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="answered"}', values: 0+50x40}
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="declined"}', values: 0+50x40}
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="timeout"}', values: 0+5x40}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="answered"}', values: 0+0x40}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="declined"}', values: 0+0x40}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="timeout"}', values: 0+0x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: DemurFallbackFailing}

  - name: too few rows to tell
    interval: 1m
    input_series:
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="timeout"}', values: 0+0.5x40}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="timeout"}', values: 0+0x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: DemurFallbackFailing}

  - name: the cap is reached for twenty minutes
    interval: 1m
    input_series:
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="answered"}', values: 0+600x40}
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="over_limit"}', values: 0+200x20 4000+0x20}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="answered"}', values: 0+0x40}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="over_limit"}', values: 0+0x40}
    alert_rule_test:
      - eval_time: 20m
        alertname: DemurFallbackFailing
        exp_alerts:
          - exp_labels: {job: demur, model: intents, outcome: over_limit, severity: warning}
            exp_annotations:
              summary: "25% of the rows that intents passes to its fallback get no label: over_limit."
              runbook_url: docs/monitoring.md#demurfallbackfailing
      - {eval_time: 40m, alertname: DemurFallbackFailing}

  - name: only audit rows are passed on, and the fallback is down
    interval: 1m
    input_series:
      - {series: 'demur_fallback_rows_total{job="demur", model="intents", outcome="unavailable"}', values: 0+0x40}
      - {series: 'demur_fallback_audit_rows_total{job="demur", model="intents", outcome="unavailable"}', values: 0+2x40}
    alert_rule_test:
      - eval_time: 20m
        alertname: DemurFallbackFailing
        exp_alerts:
          - exp_labels: {job: demur, model: intents, outcome: unavailable, severity: warning}
            exp_annotations:
              summary: "100% of the rows that intents passes to its fallback get no label: unavailable."
              runbook_url: docs/monitoring.md#demurfallbackfailing

  - name: requests may be as slow as their fallback's calls, and no slower
    interval: 1m
    input_series:
      - {series: 'demur_requests_total{job="demur", model="intents", route="/predict", status="200"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="intents", le="1.0"}', values: 0+0x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="intents", le="2.0"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="intents", le="8.0"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="intents", le="16.0"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="intents", le="+Inf"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="intents", le="1.0"}', values: 0+0x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="intents", le="2.0"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="intents", le="8.0"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="intents", le="16.0"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="intents", le="+Inf"}', values: 0+100x20}
      - {series: 'demur_requests_total{job="demur", model="queued", route="/predict", status="200"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="queued", le="1.0"}', values: 0+0x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="queued", le="2.0"}', values: 0+0x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="queued", le="8.0"}', values: 0+0x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="queued", le="16.0"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", model="queued", le="+Inf"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="queued", le="1.0"}', values: 0+0x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="queued", le="2.0"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="queued", le="8.0"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="queued", le="16.0"}', values: 0+100x20}
      - {series: 'demur_fallback_call_seconds_bucket{job="demur", model="queued", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: DemurLatencyHigh
        exp_alerts:
          - exp_labels: {job: demur, model: queued, severity: warning}
            exp_annotations:
              summary: The slowest 1% of requests take over 15.92s.
              runbook_url: docs/monitoring.md#demurlatencyhigh
