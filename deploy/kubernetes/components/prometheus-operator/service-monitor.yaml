apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: demur
  namespace: demur
spec:
  # Gives job="demur", which the rules expect, also when an overlay renames the Service.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: demur
  endpoints:
    - port: http
      interval: 10s
