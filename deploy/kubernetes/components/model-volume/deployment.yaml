apiVersion: apps/v1
kind: Deployment
metadata:
  name: demur
spec:
  template:
    spec:
      containers:
        - name: demur
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: demur-models
            readOnly: true
