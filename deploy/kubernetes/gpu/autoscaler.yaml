apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: demur
spec:
  maxReplicas: 4
