# For `promtool test rules`. Samples are a minute apart, so 0+60x10 is 60 rows a minute for ten minutes.
rule_files: [../../../deploy/prometheus/rules.yml]

tests:
  - name: a model that answers as usual
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", abstain="false"}', values: 0+85x90}
      - {series: 'demur_predictions_total{job="demur", abstain="true"}', values: 0+15x90}
      - {series: 'demur_baseline_abstention_ratio{job="demur"}', values: 0.1+0x90}
      - {series: 'demur_view_trust_sum{job="demur", view="audio"}', values: 0+81x90}
      - {series: 'demur_view_trust_count{job="demur", view="audio"}', values: 0+90x90}
      - {series: 'demur_view_missing_total{job="demur", view="audio"}', values: 0+10x90}
    alert_rule_test:
      - {eval_time: 90m, alertname: DemurAbstentionHigh}
      - {eval_time: 90m, alertname: DemurAbstentionVanished}
      - {eval_time: 90m, alertname: DemurViewDistrusted}
      - {eval_time: 90m, alertname: DemurViewMissing}

  - name: a row every ten minutes raises the alerts too, once there are 30
    interval: 2m
    input_series:
      - {series: 'demur_predictions_total{job="demur", abstain="true"}', values: 0+0.2x200}
      - {series: 'demur_baseline_abstention_ratio{job="demur"}', values: 0.1+0x200}
      - {series: 'demur_view_trust_sum{job="demur", view="audio"}', values: 0+0x200}
      - {series: 'demur_view_trust_count{job="demur", view="audio"}', values: 0+0.2x200}
      - {series: 'demur_view_missing_total{job="demur", view="process"}', values: 0+0.2x200}
    alert_rule_test:
      - {eval_time: 4h, alertname: DemurAbstentionHigh}
      - {eval_time: 4h, alertname: DemurViewDistrusted}
      - {eval_time: 4h, alertname: DemurViewMissing}
      - eval_time: 6h
        alertname: DemurAbstentionHigh
        exp_alerts:
          - exp_labels: {job: demur, severity: warning}
            exp_annotations:
              summary: The model abstains on 100% of rows, well above its baseline.
              runbook_url: docs/monitoring.md#demurabstentionhigh
      - eval_time: 6h
        alertname: DemurViewDistrusted
        exp_alerts:
          - exp_labels: {job: demur, view: audio, severity: warning}
            exp_annotations:
              summary: The model's trust in view audio has fallen to 0.00.
              runbook_url: docs/monitoring.md#demurviewdistrusted
      - eval_time: 6h
        alertname: DemurViewMissing
        exp_alerts:
          - exp_labels: {job: demur, view: process, severity: warning}
            exp_annotations:
              summary: View process is missing from 100% of rows.
              runbook_url: docs/monitoring.md#demurviewmissing

  - name: at ten rows a minute, five good hours don't hide a bad one
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", abstain="false"}', values: 0+10x300 3000+0x70}
      - {series: 'demur_predictions_total{job="demur", abstain="true"}', values: 0+0x300 10+10x70}
      - {series: 'demur_baseline_abstention_ratio{job="demur"}', values: 0.1+0x370}
    alert_rule_test:
      - eval_time: 365m
        alertname: DemurAbstentionHigh
        exp_alerts:
          - exp_labels: {job: demur, severity: warning}
            exp_annotations:
              summary: The model abstains on 100% of rows, well above its baseline.
              runbook_url: docs/monitoring.md#demurabstentionhigh

  - name: a busy model doesn't hide another's abstentions, and one that has gone is quiet
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", model="busy", abstain="false"}', values: 0+9000x20}
      - {series: 'demur_predictions_total{job="demur", model="busy", abstain="true"}', values: 0+1000x20}
      - {series: 'demur_baseline_abstention_ratio{job="demur", model="busy"}', values: 0.1+0x20}
      - {series: 'demur_predictions_total{job="demur", model="pump", abstain="true"}', values: 0+60x10 stale}
      - {series: 'demur_baseline_abstention_ratio{job="demur", model="pump"}', values: 0.1+0x10 stale}
    alert_rule_test:
      - eval_time: 10m
        alertname: DemurAbstentionHigh
        exp_alerts:
          - exp_labels: {job: demur, model: pump, severity: warning}
            exp_annotations:
              summary: The model abstains on 100% of rows, well above its baseline.
              runbook_url: docs/monitoring.md#demurabstentionhigh
      - {eval_time: 20m, alertname: DemurAbstentionHigh}

  - name: the blank column is named, and one that always had gaps is not
    interval: 1m
    input_series:
      - {series: 'demur_view_trust_count{job="demur", view="drive"}', values: 0+60x20}
      - {series: 'demur_cell_missing_total{job="demur", view="drive", column="torque"}', values: 0+0x10 60+60x9}
      - {series: 'demur_baseline_cell_missing_ratio{job="demur", view="drive", column="torque"}', values: 0+0x20}
      - {series: 'demur_cell_missing_total{job="demur", view="drive", column="wear"}', values: 0+40x20}
      - {series: 'demur_baseline_cell_missing_ratio{job="demur", view="drive", column="wear"}', values: 0.6+0x20}
      - {series: 'demur_cell_missing_total{job="demur", view="drive", column="no baseline"}', values: 0+40x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: DemurCellsMissing}
      - eval_time: 20m
        alertname: DemurCellsMissing
        exp_alerts:
          - exp_labels: {job: demur, view: drive, column: torque, severity: warning}
            exp_annotations:
              summary: Column torque is empty in 100% of rows.
              runbook_url: docs/monitoring.md#demurcellsmissing

  - name: replicas that are each too thin add up to one alert, also across a restart
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", instance="a", abstain="false"}', values: 0+8x10}
      - {series: 'demur_predictions_total{job="demur", instance="a", abstain="true"}', values: 0+8x10}
      - {series: 'demur_predictions_total{job="demur", instance="b", abstain="false"}', values: 0+8x7 8+8x2}
      - {series: 'demur_predictions_total{job="demur", instance="b", abstain="true"}', values: 0+8x7 8+8x2}
      - {series: 'demur_baseline_abstention_ratio{job="demur", instance="a"}', values: 0.1+0x10}
      - {series: 'demur_baseline_abstention_ratio{job="demur", instance="b"}', values: 0.1+0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: DemurAbstentionHigh
        exp_alerts:
          - exp_labels: {job: demur, severity: warning}
            exp_annotations:
              summary: The model abstains on 50% of rows, well above its baseline.
              runbook_url: docs/monitoring.md#demurabstentionhigh

  - name: each deployment is held to its own baseline, and a high one can still be passed
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", namespace="usual", abstain="false"}', values: 0+40x10}
      - {series: 'demur_predictions_total{job="demur", namespace="usual", abstain="true"}', values: 0+60x10}
      - {series: 'demur_baseline_abstention_ratio{job="demur", namespace="usual"}', values: 0.6+0x10}
      - {series: 'demur_predictions_total{job="demur", namespace="worse", abstain="false"}', values: 0+10x10}
      - {series: 'demur_predictions_total{job="demur", namespace="worse", abstain="true"}', values: 0+90x10}
      - {series: 'demur_baseline_abstention_ratio{job="demur", namespace="worse"}', values: 0.6+0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: DemurAbstentionHigh
        exp_alerts:
          - exp_labels: {job: demur, namespace: worse, severity: warning}
            exp_annotations:
              summary: The model abstains on 90% of rows, well above its baseline.
              runbook_url: docs/monitoring.md#demurabstentionhigh

  - name: a new model isn't blamed for the rows of the one before
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", abstain="false"}', values: 0+50x10 599+99x9}
      - {series: 'demur_predictions_total{job="demur", abstain="true"}', values: 0+50x10 501+1x9}
      - {series: 'demur_baseline_abstention_ratio{job="demur"}', values: 0.5+0x10 0.01+0x9}
    alert_rule_test:
      - {eval_time: 13m, alertname: DemurAbstentionHigh}
      - {eval_time: 14m, alertname: DemurAbstentionHigh}

  - name: abstention vanishes, which matters only where some is expected
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", namespace="expected", abstain="false"}', values: 0+60x40}
      - {series: 'demur_predictions_total{job="demur", namespace="expected", abstain="true"}', values: 0+0x40}
      - {series: 'demur_baseline_abstention_ratio{job="demur", namespace="expected"}', values: 0.1+0x40}
      - {series: 'demur_predictions_total{job="demur", namespace="rare", abstain="false"}', values: 0+60x40}
      - {series: 'demur_predictions_total{job="demur", namespace="rare", abstain="true"}', values: 0+0x40}
      - {series: 'demur_baseline_abstention_ratio{job="demur", namespace="rare"}', values: 0.001+0x40}
      - {series: 'demur_predictions_total{job="demur", namespace="thin", abstain="false"}', values: 0+1x40}
      - {series: 'demur_predictions_total{job="demur", namespace="thin", abstain="true"}', values: 0+0x40}
      - {series: 'demur_baseline_abstention_ratio{job="demur", namespace="thin"}', values: 0.1+0x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: DemurAbstentionVanished
        exp_alerts:
          - exp_labels: {job: demur, namespace: expected, severity: warning}
            exp_annotations:
              summary: The model has all but stopped abstaining, though it did on held-out rows.
              runbook_url: docs/monitoring.md#demurabstentionvanished

  - name: the distrusted view is named, and one that was always weak is not
    interval: 1m
    input_series:
      - {series: 'demur_view_trust_sum{job="demur", instance="a", view="audio"}', values: 0+1x10}
      - {series: 'demur_view_trust_count{job="demur", instance="a", view="audio"}', values: 0+15x10}
      - {series: 'demur_view_trust_sum{job="demur", instance="b", view="audio"}', values: 0+2x10}
      - {series: 'demur_view_trust_count{job="demur", instance="b", view="audio"}', values: 0+15x10}
      - {series: 'demur_view_trust_sum{job="demur", instance="a", view="weak"}', values: 0+15x10}
      - {series: 'demur_view_trust_count{job="demur", instance="a", view="weak"}', values: 0+30x10}
      - {series: 'demur_baseline_view_trust{job="demur", instance="a", view="weak"}', values: 0.55+0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: DemurViewDistrusted
        exp_alerts:
          - exp_labels: {job: demur, view: audio, severity: warning}
            exp_annotations:
              summary: The model's trust in view audio has fallen to 0.10.
              runbook_url: docs/monitoring.md#demurviewdistrusted

  - name: the missing view is named and not called distrusted, and one that was often missing is not
    interval: 1m
    input_series:
      - {series: 'demur_predictions_total{job="demur", abstain="false"}', values: 0+60x10}
      - {series: 'demur_view_missing_total{job="demur", view="audio"}', values: 0+60x10}
      - {series: 'demur_view_trust_sum{job="demur", view="audio"}', values: 0+0x10}
      - {series: 'demur_view_trust_count{job="demur", view="audio"}', values: 0+0x10}
      - {series: 'demur_view_missing_total{job="demur", view="lab"}', values: 0+45x10}
      - {series: 'demur_baseline_view_missing_ratio{job="demur", view="lab"}', values: 0.7+0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: DemurViewDistrusted}
      - eval_time: 10m
        alertname: DemurViewMissing
        exp_alerts:
          - exp_labels: {job: demur, view: audio, severity: warning}
            exp_annotations:
              summary: View audio is missing from 100% of rows.
              runbook_url: docs/monitoring.md#demurviewmissing
