# Pods of this namespace labelled exparse-client may parse, and the namespace
# "monitoring" may scrape. exparse itself connects to nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: exparse
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: exparse
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              exparse-client: "true"
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
