# For `promtool test rules`. Samples are a minute apart, so 0+60x20 is 60 requests a minute for 20 minutes.
rule_files: [../../../deploy/prometheus/rules.yml]

tests:
  - name: a busy service with a few failures
    interval: 1m
    input_series:
      - {series: 'demur_requests_total{job="demur", route="/predict", status="200"}', values: 0+5000x20}
      - {series: 'demur_requests_total{job="demur", route="/predict", status="422"}', values: 0+50x20}
      - {series: 'demur_requests_total{job="demur", route="/predict", status="500"}', values: 0+5x20}
      - {series: 'demur_requests_total{job="demur", route="/predict", status="503"}', values: 0+10x20}
      - {series: 'demur_requests_total{job="demur", route="/readyz", status="503"}', values: 0+500x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="0.5"}', values: 0+4990x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="1.0"}', values: 0+5000x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="+Inf"}', values: 0+5000x20}
      - {series: 'demur_model_last_reload_successful{job="demur", instance="a"}', values: 1+0x5 0+0x5 1+0x8}
      - {series: 'demur_gpu_wanted{job="demur", instance="a"}', values: 1+0x20}
      - {series: 'demur_gpu_in_use{job="demur", instance="a"}', values: 1+0x20}
      - {series: 'demur_gpu_wanted{job="demur", instance="b"}', values: 0+0x20}
      - {series: 'demur_gpu_in_use{job="demur", instance="b"}', values: 0+0x20}
      - {series: 'up{job="demur", instance="a"}', values: 1+0x20}
      - {series: 'up{job="demur", instance="b"}', values: 1+0x18 0 0}
    alert_rule_test:
      - {eval_time: 20m, alertname: DemurErrors}
      - {eval_time: 20m, alertname: DemurOverloaded}
      - {eval_time: 20m, alertname: DemurRequestsRefused}
      - {eval_time: 20m, alertname: DemurLatencyHigh}
      - {eval_time: 20m, alertname: DemurReloadFailed}
      - {eval_time: 20m, alertname: DemurGpuNotInUse}
      - {eval_time: 20m, alertname: DemurDown}
      - {eval_time: 20m, alertname: DemurReplicaDown}

  - name: thin traffic is quiet, however bad it looks
    interval: 1m
    input_series:
      - {series: 'demur_requests_total{job="demur", route="/predict", status="422"}', values: 0+2x20}
      - {series: 'demur_requests_total{job="demur", route="/predict", status="500"}', values: 0+0.5x20}
      - {series: 'demur_requests_total{job="demur", route="/predict", status="504"}', values: 0+2x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="0.5"}', values: 0+0x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="1.0"}', values: 0+4x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="+Inf"}', values: 0+4x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: DemurErrors}
      - {eval_time: 20m, alertname: DemurOverloaded}
      - {eval_time: 20m, alertname: DemurRequestsRefused}
      - {eval_time: 20m, alertname: DemurLatencyHigh}

  - name: failures add up over replicas and routes, and probes don't dilute them
    interval: 1m
    input_series:
      - {series: 'demur_requests_total{job="demur", instance="a", route="/predict", status="200"}', values: 0+40x20}
      - {series: 'demur_requests_total{job="demur", instance="a", route="/predict", status="500"}', values: 0+5x20}
      - {series: 'demur_requests_total{job="demur", instance="b", route="/v2/infer", status="500"}', values: 0+5x20}
      - {series: 'demur_requests_total{job="demur", instance="a", route="/predict", status="503"}', values: 0+15x20}
      - {series: 'demur_requests_total{job="demur", instance="b", route="/predict", status="504"}', values: 0+5x20}
      - {series: 'demur_requests_total{job="demur", instance="b", route="/predict", status="422"}', values: 0+30x20}
      - {series: 'demur_requests_total{job="demur", instance="a", route="/healthz", status="200"}', values: 0+9000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: DemurErrors
        exp_alerts:
          - exp_labels: {job: demur, severity: critical}
            exp_annotations:
              summary: 10% of requests fail inside the service.
              runbook_url: docs/monitoring.md#demurerrors
      - eval_time: 20m
        alertname: DemurOverloaded
        exp_alerts:
          - exp_labels: {job: demur, severity: critical}
            exp_annotations:
              summary: 20% of requests are shed or miss their deadline.
              runbook_url: docs/monitoring.md#demuroverloaded
      - eval_time: 20m
        alertname: DemurRequestsRefused
        exp_alerts:
          - exp_labels: {job: demur, severity: warning}
            exp_annotations:
              summary: 30% of requests are refused as invalid or unauthorised.
              runbook_url: docs/monitoring.md#demurrequestsrefused

  - name: slow requests
    interval: 1m
    input_series:
      - {series: 'demur_requests_total{job="demur", route="/predict", status="200"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="0.5"}', values: 0+90x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="1.0"}', values: 0+100x20}
      - {series: 'demur_request_duration_seconds_bucket{job="demur", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: DemurLatencyHigh
        exp_alerts:
          - exp_labels: {job: demur, severity: warning}
            exp_annotations:
              summary: The slowest 1% of requests take over 950ms.
              runbook_url: docs/monitoring.md#demurlatencyhigh

  - name: one replica of several is in trouble
    interval: 1m
    input_series:
      - {series: 'demur_model_last_reload_successful{job="demur", instance="a"}', values: 1+0x10}
      - {series: 'demur_model_last_reload_successful{job="demur", instance="b"}', values: 1+0x5 0+0x4}
      - {series: 'demur_gpu_wanted{job="demur", instance="b"}', values: 1+0x10}
      - {series: 'demur_gpu_in_use{job="demur", instance="b"}', values: 0+0x10}
      - {series: 'up{job="demur", instance="b"}', values: 1+0x10}
      - {series: 'up{job="demur", instance="c"}', values: 0+0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: DemurDown}
      - eval_time: 10m
        alertname: DemurReloadFailed
        exp_alerts:
          - exp_labels: {job: demur, severity: warning}
            exp_annotations:
              summary: The new model file can't be loaded, so the previous model is still serving.
              runbook_url: docs/monitoring.md#demurreloadfailed
      - eval_time: 10m
        alertname: DemurGpuNotInUse
        exp_alerts:
          - exp_labels: {job: demur, instance: b, severity: warning}
            exp_annotations:
              summary: b runs on the CPU, though a GPU was wanted.
              runbook_url: docs/monitoring.md#demurgpunotinuse
      - eval_time: 10m
        alertname: DemurReplicaDown
        exp_alerts:
          - exp_labels: {job: demur, instance: c, severity: warning}
            exp_annotations:
              summary: c is unreachable; other replicas still serve.
              runbook_url: docs/monitoring.md#demurreplicadown

  - name: every replica is down, which is one alert
    interval: 1m
    input_series:
      - {series: 'up{job="demur", instance="a"}', values: 0+0x10}
      - {series: 'up{job="demur", instance="b"}', values: 0+0x10}
      - {series: 'up{job="other", instance="c"}', values: 1+0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: DemurReplicaDown}
      - &down
        eval_time: 10m
        alertname: DemurDown
        exp_alerts:
          - exp_labels: {job: demur, severity: critical}
            exp_annotations:
              summary: Prometheus reaches no Demur process.
              runbook_url: docs/monitoring.md#demurdown

  - name: there is no replica left to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="demur", instance="a"}', values: 1 1 stale}
    alert_rule_test: [*down]

  - name: an incompatible file that was loaded is told for an hour
    interval: 1m
    input_series:
      - series: 'demur_model_incompatible_reloads_total{job="demur", model="pump", result="loaded"}'
        values: 0+0x10 1+0x70
    alert_rule_test:
      - {eval_time: 10m, alertname: DemurReloadIncompatible}
      - eval_time: 15m
        alertname: DemurReloadIncompatible
        exp_alerts:
          - exp_labels: {job: demur, model: pump, severity: warning}
            exp_annotations:
              summary: The new model file drops a guarantee, or refuses requests that the previous one took.
              runbook_url: docs/monitoring.md#demurreloadincompatible
      - {eval_time: 75m, alertname: DemurReloadIncompatible}
