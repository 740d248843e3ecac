apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: exparse
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: exparse
