# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../../deploy/prometheus/rules.yml]

tests:
  - name: a store that works, with a queue that is kept short
    interval: 1m
    input_series:
      - {series: 'demur_store_up{job="demur"}', values: 1+0x90}
      - {series: 'demur_store_predictions_total{job="demur", stored="true"}', values: 0+100x90}
      - {series: 'demur_store_predictions_total{job="demur", stored="false"}', values: 7+0x90}
      - {series: 'demur_review_queue_age_seconds{job="demur", model="pump"}', values: 200000+60x90}
      - {series: 'demur_audit_status{job="demur", model="pump", kind="max_error", status="holding"}', values: 1+0x90}
      - {series: 'demur_audit_status{job="demur", model="pump", kind="max_error", status="broken"}', values: 0+0x90}
      - {series: 'demur_audit_recurring{job="demur", model="pump", kind="max_error"}', values: 0+0x90}
    alert_rule_test:
      - {eval_time: 90m, alertname: DemurStoreFailing}
      - {eval_time: 90m, alertname: DemurReviewQueueStale}
      - {eval_time: 90m, alertname: DemurGuaranteeBroken}
      - {eval_time: 90m, alertname: DemurWrongAnswersRecur}

  - name: a store that is down, even without traffic
    interval: 1m
    input_series:
      - {series: 'demur_store_up{job="demur", instance="a"}', values: 1+0x10}
      - {series: 'demur_store_up{job="demur", instance="b"}', values: 1 1 0+0x4 1+0x3}
    alert_rule_test:
      - eval_time: 4m
        alertname: DemurStoreFailing
        exp_alerts: &store_failing
          - exp_labels: {job: demur, severity: critical}
            exp_annotations:
              summary: The store is down, locked or full, so predictions aren't kept.
              runbook_url: docs/monitoring.md#demurstorefailing
      - {eval_time: 9m, alertname: DemurStoreFailing}

  - name: a full disk that takes a probe but no predictions
    interval: 1m
    input_series:
      - {series: 'demur_store_up{job="demur"}', values: 1+0x20}
      - {series: 'demur_store_predictions_total{job="demur", stored="false"}', values: 0 0 50+50x3 200+0x14}
    alert_rule_test:
      - {eval_time: 4m, alertname: DemurStoreFailing, exp_alerts: *store_failing}
      - {eval_time: 15m, alertname: DemurStoreFailing}

  - name: two replicas raise one alert for a broken guarantee, which a new version ends
    interval: 1m
    input_series:
      - series: 'demur_audit_status{job="demur", instance="a", model="pump", version="v1", kind="max_miss", class="leak", status="broken"}'
        values: 0 1+0x4 stale
      - series: 'demur_audit_status{job="demur", instance="b", model="pump", version="v1", kind="max_miss", class="leak", status="broken"}'
        values: 0 1+0x4 stale
      - series: 'demur_audit_status{job="demur", instance="a", model="pump", version="v2", kind="max_miss", class="leak", status="broken"}'
        values: _x6 0+0x3
    alert_rule_test:
      - eval_time: 3m
        alertname: DemurGuaranteeBroken
        exp_alerts:
          - exp_labels: {job: demur, model: pump, version: v1, kind: max_miss, class: leak, severity: critical}
            exp_annotations:
              summary: "The labels show that pump v1 breaks its guarantee: max_miss of leak. `demur calibrate MODEL --store S` renews it."
              runbook_url: docs/monitoring.md#demurguaranteebroken
      - {eval_time: 8m, alertname: DemurGuaranteeBroken}

  - name: a bound breaks at one site, and at another only by repeated inputs
    interval: 1m
    input_series:
      - series: 'demur_audit_status{job="demur", model="pump", version="v1", kind="max_wrong", within="site=Ulm", status="broken"}'
        values: 1+0x4
      - series: 'demur_audit_status{job="demur", model="pump", version="v1", kind="max_wrong", within="site=Oslo", status="broken"}'
        values: 0+0x4
      - series: 'demur_audit_recurring{job="demur", model="pump", version="v1", kind="max_wrong", within="site=Oslo"}'
        values: 1+0x4
    alert_rule_test:
      - eval_time: 3m
        alertname: DemurGuaranteeBroken
        exp_alerts:
          - exp_labels: {job: demur, model: pump, version: v1, kind: max_wrong, within: site=Ulm, severity: critical}
            exp_annotations:
              summary: "The labels show that pump v1 breaks its guarantee: max_wrong where site=Ulm. `demur calibrate MODEL --store S` renews it."
              runbook_url: docs/monitoring.md#demurguaranteebroken
      - eval_time: 3m
        alertname: DemurWrongAnswersRecur
        exp_alerts:
          - exp_labels: {job: demur, model: pump, version: v1, kind: max_wrong, within: site=Oslo, severity: warning}
            exp_annotations:
              summary: A few inputs that pump gets wrong come so often that they break its max_wrong.
              runbook_url: docs/monitoring.md#demurwronganswersrecur

  - name: a row that has waited for over a week
    interval: 1m
    input_series:
      - {series: 'demur_review_queue_age_seconds{job="demur", model="pump"}', values: 691200+0x90}
    alert_rule_test:
      - eval_time: 61m
        alertname: DemurReviewQueueStale
        exp_alerts:
          - exp_labels: {job: demur, model: pump, severity: warning}
            exp_annotations:
              summary: A row of pump has waited 8d 0h 0m 0s for review.
              runbook_url: docs/monitoring.md#demurreviewqueuestale
