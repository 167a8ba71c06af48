route:
  receiver: team
  group_by: [alertname, namespace, job, model, view]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h

receivers:
  # With no integration here, alerts show only in Alertmanager and on the dashboard.
  # docs/monitoring.md shows how to add one.
  - name: team
