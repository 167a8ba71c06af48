apiVersion: apps/v1
kind: Deployment
metadata:
  name: demur
  labels:
    app.kubernetes.io/name: demur
spec:
  # No `replicas`: the autoscaler owns the count, and each apply would reset it.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: demur
  template:
    metadata:
      labels:
        app.kubernetes.io/name: demur
    spec:
      # The Service named demur would otherwise inject DEMUR_PORT=tcp://...
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The drain, then a request's deadline, then a margin.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: demur
      containers:
        - name: demur
          image: demur:0.2.0-cpu
          ports:
            - name: http
              containerPort: 8000
          env:
            # Keep answering while the nodes learn that this pod is leaving.
            - name: DEMUR_DRAIN_SECONDS
              value: "5"
            - name: DEMUR_LOG_FORMAT
              value: json
            - name: DEMUR_API_KEYS
              valueFrom:
                secretKeyRef:
                  name: demur-api-keys
                  key: keys
                  optional: true
            - name: DEMUR_REVIEW_KEYS
              valueFrom:
                secretKeyRef:
                  name: demur-review-keys
                  key: keys
                  optional: true
            # A postgresql:// URL. Without the Secret, nothing is kept.
            - name: DEMUR_STORE
              valueFrom:
                secretKeyRef:
                  name: demur-store
                  key: url
                  optional: true
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
