apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../configs
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
# Uncomment the first where the Prometheus Operator runs, the second for files over 1 MiB, and the
# third to require client certificates.
components:
  # - ../prometheus-operator
  # - ../large-configs
  # - ../mutual-tls
images:
  - name: exparse
    # Set newName to where you pushed the image.
    newTag: 0.3.0
