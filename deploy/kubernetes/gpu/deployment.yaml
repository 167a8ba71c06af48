apiVersion: apps/v1
kind: Deployment
metadata:
  name: demur
spec:
  strategy:
    # An extra pod would wait for ever on a cluster with no GPU to spare.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: demur
          env:
            # A pod that can't use its GPU fails to start, which halts the rollout.
            - name: DEMUR_DEVICE
              value: cuda
          resources:
            requests: {memory: 2Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
