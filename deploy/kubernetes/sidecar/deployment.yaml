# Your application, with exparse beside it on a Unix socket. Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-with-exparse
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: app-with-exparse
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app-with-exparse
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # The sidecar is stopped after the app, within this same period.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        # The socket gets this group, and so does every container.
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: exparse
          image: exparse
          restartPolicy: Always
          args:
            - serve
            - --listen=unix:/run/exparse/exparse.sock
            - --config-dir=/etc/exparse
            # One team's broken file must not keep the whole pod from starting.
            - --skip-broken-configs
            - --shutdown-grace=5
          ports:
            - name: exparse-metrics
              containerPort: 9464
          # The app starts once this passes. A gRPC probe cannot reach a Unix socket.
          startupProbe:
            httpGet: {path: /readyz, port: exparse-metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: exparse-metrics}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: exparse-metrics}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            # The thread count and the memory budget follow these.
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: exparse-socket, mountPath: /run/exparse}
            # No subPath, since such a mount never updates.
            - {name: exparse-configs, mountPath: /etc/exparse, readOnly: true}
      containers:
        # Replace this with your application. It only shows that the socket answers.
        - name: app
          image: exparse
          # It must end on SIGTERM, or it uses up the grace period that the sidecar shares.
          command:
            - sh
            - -c
            - trap 'exit 0' TERM; while exparse health unix:/run/exparse/exparse.sock; do sleep 10 & wait; done
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: exparse-socket, mountPath: /run/exparse}
      volumes:
        - name: exparse-socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: exparse-configs
          configMap: {name: exparse-configs}
