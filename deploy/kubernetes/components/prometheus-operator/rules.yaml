# Written by copy-rules. Edit deploy/prometheus/rules.yml and run that script.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: demur
  namespace: demur
spec:
  groups:
    - name: demur-model
      rules:
        - record: job:demur_predictions:increase5m
          expr: sum by (namespace, job, model) (increase(demur_predictions_total[5m]))
        - record: job:demur_predictions:increase1h
          expr: sum by (namespace, job, model) (increase(demur_predictions_total[1h]))
        - record: job:demur_predictions:increase24h
          expr: sum by (namespace, job, model) (increase(demur_predictions_total[24h]))
        - record: job_view:demur_view_present:increase5m
          expr: sum by (namespace, job, model, view) (increase(demur_view_trust_count[5m]))
        - record: job_view:demur_view_present:increase1h
          expr: sum by (namespace, job, model, view) (increase(demur_view_trust_count[1h]))
        - record: job_view:demur_view_present:increase24h
          expr: sum by (namespace, job, model, view) (increase(demur_view_trust_count[24h]))
        - record: job:demur_abstention:ratio5m
          expr: |
            sum by (namespace, job, model) (increase(demur_predictions_total{abstain="true"}[5m]))
            / (job:demur_predictions:increase5m > 0)
        - record: job_view:demur_view_trust:mean5m
          expr: |
            sum by (namespace, job, model, view) (increase(demur_view_trust_sum[5m]))
            / (job_view:demur_view_present:increase5m > 0)
        - record: job_view:demur_view_missing:ratio5m
          expr: |
            sum by (namespace, job, model, view) (increase(demur_view_missing_total[5m]))
            / on (namespace, job, model) group_left () (job:demur_predictions:increase5m > 0)
        - record: job:demur_abstention:recent
          expr: |
            job:demur_abstention:ratio5m and job:demur_predictions:increase5m >= 100
            or sum by (namespace, job, model) (increase(demur_predictions_total{abstain="true"}[1h]))
              / (job:demur_predictions:increase1h >= 100)
            or sum by (namespace, job, model) (increase(demur_predictions_total{abstain="true"}[24h]))
              / (job:demur_predictions:increase24h >= 30)
        - record: job_view:demur_view_trust:recent
          expr: |
            job_view:demur_view_trust:mean5m and job_view:demur_view_present:increase5m >= 100
            or sum by (namespace, job, model, view) (increase(demur_view_trust_sum[1h]))
              / (job_view:demur_view_present:increase1h >= 100)
            or sum by (namespace, job, model, view) (increase(demur_view_trust_sum[24h]))
              / (job_view:demur_view_present:increase24h >= 30)
        - record: job_view:demur_view_missing:recent
          expr: |
            job_view:demur_view_missing:ratio5m and on (namespace, job, model) job:demur_predictions:increase5m >= 100
            or sum by (namespace, job, model, view) (increase(demur_view_missing_total[1h]))
              / on (namespace, job, model) group_left () (job:demur_predictions:increase1h >= 100)
            or sum by (namespace, job, model, view) (increase(demur_view_missing_total[24h]))
              / on (namespace, job, model) group_left () (job:demur_predictions:increase24h >= 30)
        - record: job:demur_abstention:baseline
          expr: |
            max by (namespace, job, model) (max_over_time(demur_baseline_abstention_ratio[5m]))
              and job:demur_predictions:increase5m >= 100
            or max by (namespace, job, model) (max_over_time(demur_baseline_abstention_ratio[1h]))
              and job:demur_predictions:increase1h >= 100
            or max by (namespace, job, model) (max_over_time(demur_baseline_abstention_ratio[24h]))
        - record: job:demur_abstention:limit
          expr: |
            (2 * job:demur_abstention:baseline + 0.05) < (1 + job:demur_abstention:baseline) / 2
            or (1 + job:demur_abstention:baseline) / 2
        - record: job_view:demur_view_trust:baseline
          expr: |
            min by (namespace, job, model, view) (min_over_time(demur_baseline_view_trust[24h]))
            or group by (namespace, job, model, view) (demur_view_trust_count)
        - record: job_view:demur_view_missing:baseline
          expr: |
            max by (namespace, job, model, view) (max_over_time(demur_baseline_view_missing_ratio[24h]))
            or 0 * group by (namespace, job, model, view) (demur_view_missing_total)
        - alert: DemurAbstentionHigh
          expr: |
            job:demur_abstention:recent > job:demur_abstention:limit
            and on (namespace, job, model) demur_predictions_total
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: The model abstains on {{ $value | humanizePercentage }} of rows, well above its baseline.
            runbook_url: docs/monitoring.md#demurabstentionhigh
        - record: job:demur_abstentions_expected:increase1h
          expr: |
            job:demur_predictions:increase1h
            * min by (namespace, job, model) (min_over_time(demur_baseline_abstention_ratio[1h]))
        - record: job:demur_abstentions_expected:increase24h
          expr: |
            job:demur_predictions:increase24h
            * min by (namespace, job, model) (min_over_time(demur_baseline_abstention_ratio[24h]))
        - alert: DemurAbstentionVanished
          expr: |
            (
              sum by (namespace, job, model) (increase(demur_predictions_total{abstain="true"}[1h]))
                / (job:demur_abstentions_expected:increase1h >= 20)
              or sum by (namespace, job, model) (increase(demur_predictions_total{abstain="true"}[24h]))
                / (job:demur_abstentions_expected:increase24h >= 20)
            ) < 0.1 and on (namespace, job, model) demur_predictions_total
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The model has all but stopped abstaining, though it did on held-out rows.
            runbook_url: docs/monitoring.md#demurabstentionvanished
        - alert: DemurViewDistrusted
          expr: |
            job_view:demur_view_trust:recent < 0.75 * job_view:demur_view_trust:baseline
            and on (namespace, job, model, view) demur_view_trust_count
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: The model's trust in view {{ $labels.view }} has fallen to {{ $value | printf "%.2f" }}.
            runbook_url: docs/monitoring.md#demurviewdistrusted
        - alert: DemurViewMissing
          expr: |
            job_view:demur_view_missing:recent > 0.25 + 0.75 * job_view:demur_view_missing:baseline
            and on (namespace, job, model, view) demur_view_missing_total
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: View {{ $labels.view }} is missing from {{ $value | humanizePercentage }} of rows.
            runbook_url: docs/monitoring.md#demurviewmissing
    - name: demur-cells
      interval: 1m
      rules:
        - record: job_column:demur_cell_missing:recent
          expr: |
            sum by (namespace, job, model, view, column) (increase(demur_cell_missing_total[5m]))
              / on (namespace, job, model, view) group_left () (job_view:demur_view_present:increase5m >= 100)
            or sum by (namespace, job, model, view, column) (increase(demur_cell_missing_total[1h]))
              / on (namespace, job, model, view) group_left () (job_view:demur_view_present:increase1h >= 100)
            or sum by (namespace, job, model, view, column) (increase(demur_cell_missing_total[24h]))
              / on (namespace, job, model, view) group_left () (job_view:demur_view_present:increase24h >= 30)
        - record: job_column:demur_cell_missing:baseline
          expr: |
            max by (namespace, job, model, view, column) (demur_baseline_cell_missing_ratio)
            or 0.95 * group by (namespace, job, model, view, column) (demur_cell_missing_total)
        - alert: DemurCellsMissing
          expr: job_column:demur_cell_missing:recent > 0.25 + 0.75 * job_column:demur_cell_missing:baseline
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: Column {{ $labels.column }} is empty in {{ $value | humanizePercentage }} of rows.
            runbook_url: docs/monitoring.md#demurcellsmissing
    - name: demur-service
      rules:
        - record: job_status:demur_requests:increase5m
          expr: |
            sum by (namespace, job, model, status) (increase(demur_requests_total{route=~"/predict|/v2/infer"}[5m]))
        - record: job:demur_requests:increase5m
          expr: sum by (namespace, job, model) (job_status:demur_requests:increase5m)
        - record: job:demur_request_duration_seconds:p99_5m
          expr: |
            histogram_quantile(0.99, sum by (namespace, job, model, le) (rate(demur_request_duration_seconds_bucket[5m])))
        - alert: DemurErrors
          expr: |
            (sum by (namespace, job, model) (job_status:demur_requests:increase5m{status="500"}) >= 5)
            / job:demur_requests:increase5m > 0.01
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests fail inside the service."
            runbook_url: docs/monitoring.md#demurerrors
        - alert: DemurOverloaded
          expr: |
            (sum by (namespace, job, model) (job_status:demur_requests:increase5m{status=~"503|504"}) >= 20)
            / job:demur_requests:increase5m > 0.01
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests are shed or miss their deadline."
            runbook_url: docs/monitoring.md#demuroverloaded
        - alert: DemurRequestsRefused
          expr: |
            (sum by (namespace, job, model) (job_status:demur_requests:increase5m{status=~"400|401|404|413|415|422"}) >= 20)
            / job:demur_requests:increase5m > 0.25
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests are refused as invalid or unauthorised."
            runbook_url: docs/monitoring.md#demurrequestsrefused
        - alert: DemurLatencyHigh
          expr: |
            job:demur_request_duration_seconds:p99_5m > 0.5 and job:demur_requests:increase5m >= 100
            unless job:demur_request_duration_seconds:p99_5m < 0.5 + 2 * histogram_quantile(
              0.99, sum by (namespace, job, model, le) (rate(demur_fallback_call_seconds_bucket[5m]))
            )
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The slowest 1% of requests take over {{ $value | humanizeDuration }}.
            runbook_url: docs/monitoring.md#demurlatencyhigh
        - alert: DemurReloadFailed
          expr: min by (namespace, job, model) (demur_model_last_reload_successful) == 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: The new model file can't be loaded, so the previous model is still serving.
            runbook_url: docs/monitoring.md#demurreloadfailed
        - alert: DemurReloadIncompatible
          expr: |
            max by (namespace, job, model) (increase(demur_model_incompatible_reloads_total{result="loaded"}[1h])) > 0
          labels:
            severity: warning
          annotations:
            summary: The new model file drops a guarantee, or refuses requests that the previous one took.
            runbook_url: docs/monitoring.md#demurreloadincompatible
        - alert: DemurGpuNotInUse
          expr: demur_gpu_wanted == 1 and demur_gpu_in_use == 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} runs on the CPU, though a GPU was wanted."
            runbook_url: docs/monitoring.md#demurgpunotinuse
        - alert: DemurDown
          expr: max by (namespace, job) (up{job="demur"}) == 0 or absent(up{job="demur"})
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: Prometheus reaches no Demur process.
            runbook_url: docs/monitoring.md#demurdown
        - alert: DemurReplicaDown
          expr: up{job="demur"} == 0 and on (namespace, job) up == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} is unreachable; other replicas still serve."
            runbook_url: docs/monitoring.md#demurreplicadown
    - name: demur-store
      rules:
        - alert: DemurGuaranteeBroken
          expr: |
            max by (namespace, job, model, version, kind, class, within) (demur_audit_status{status="broken"}) == 1
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: >-
              The labels show that {{ $labels.model }} {{ $labels.version }} breaks its guarantee:
              {{ $labels.kind }}{{ with $labels.class }} of {{ . }}{{ end }}{{ with $labels.within }} where {{ . }}{{ end }}.
              `demur calibrate MODEL --store S` renews it.
            runbook_url: docs/monitoring.md#demurguaranteebroken
        - alert: DemurWrongAnswersRecur
          expr: max by (namespace, job, model, version, kind, class, within) (demur_audit_recurring) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: >-
              A few inputs that {{ $labels.model }} gets wrong come so often that they break its {{ $labels.kind }}.
            runbook_url: docs/monitoring.md#demurwronganswersrecur
        - alert: DemurStoreFailing
          expr: |
            min by (namespace, job) (demur_store_up) == 0
            or sum by (namespace, job) (increase(demur_store_predictions_total{stored="false"}[5m])) > 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: The store is down, locked or full, so predictions aren't kept.
            runbook_url: docs/monitoring.md#demurstorefailing
        - alert: DemurReviewQueueStale
          expr: max by (namespace, job, model) (demur_review_queue_age_seconds) > 7 * 86400
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: A row of {{ $labels.model }} has waited {{ $value | humanizeDuration }} for review.
            runbook_url: docs/monitoring.md#demurreviewqueuestale
    - name: demur-fallback
      rules:
        - alert: DemurFallbackFailing
          expr: |
            sum by (namespace, job, model, outcome) (
              increase(demur_fallback_rows_total{outcome!~"answered|declined"}[15m])
              + increase(demur_fallback_audit_rows_total[15m])
            )
            / on (namespace, job, model) group_left () (
              sum by (namespace, job, model) (
                increase(demur_fallback_rows_total[15m]) + increase(demur_fallback_audit_rows_total[15m])
              ) >= 10
            ) > 0.1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of the rows that {{ $labels.model }} passes to its fallback
              get no label: {{ $labels.outcome }}.
            runbook_url: docs/monitoring.md#demurfallbackfailing
