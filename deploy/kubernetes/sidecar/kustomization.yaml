apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../configs
  - deployment.yaml
# Uncomment the first where the Prometheus Operator runs, and the second for files over 1 MiB.
components:
  # - ../prometheus-operator
  # - ../large-configs
images:
  - name: exparse
    # Set newName to where you pushed the image.
    newTag: 0.3.0
