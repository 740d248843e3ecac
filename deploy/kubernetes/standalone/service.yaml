# Headless, so that clients see every replica and balance their calls. A cluster IP
# would pin each client's one connection to one pod.
apiVersion: v1
kind: Service
metadata:
  name: exparse
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: exparse
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    - {name: metrics, port: 9464}
