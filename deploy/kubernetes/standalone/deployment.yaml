apiVersion: apps/v1
kind: Deployment
metadata:
  name: exparse
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: exparse
  # An old pod stays until its replacement has had time to reach clients through two DNS caches
  # of 30 seconds. This also spaces out the stops, so that a client never loses all its pods at once.
  minReadySeconds: 65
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
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: exparse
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
            # A pod serves for as long as a DNS answer may send clients to it: 5 seconds to leave
            # the Service's records, 30 in each of two caches, and the 30 that gRPC waits between
            # look-ups. Drains and scale-downs ignore minReadySeconds, so they rely on this alone.
            - --shutdown-delay=95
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
            # A server that has hung gains nothing from the shutdown delay.
            terminationGracePeriodSeconds: 30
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
