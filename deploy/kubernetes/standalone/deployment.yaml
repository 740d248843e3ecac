apiVersion: apps/v1
kind: Deployment
metadata:
  name: exparse
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: exparse
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: exparse
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the shutdown delay and grace together.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: exparse
      containers:
        - name: exparse
          image: exparse
          args:
            - serve
            - --config-dir=/etc/exparse
            # Clients then look up the replicas again, and so find new ones.
            - --max-connection-age=120
            # Time for the pod to leave the Service's DNS records.
            - --shutdown-delay=5
            - --shutdown-grace=20
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 1Gi}
            # The thread count and the memory budget follow these.
            limits: {cpu: "4", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: configs, mountPath: /etc/exparse, readOnly: true}
      volumes:
        - name: configs
          configMap: {name: exparse-configs}
