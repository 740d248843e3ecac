# A second folder of configs, for the vocabularies and baselines that a ConfigMap cannot hold.
# The claim exparse-large-configs is yours to make and to fill. Any other kind of volume works too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: "(app-with-)?exparse"}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value:
          name: exparse-large-configs
          persistentVolumeClaim: {claimName: exparse-large-configs, readOnly: true}
  - target: {kind: Deployment, name: exparse}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --config-dir=/var/lib/exparse
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: exparse-large-configs, mountPath: /var/lib/exparse, readOnly: true}
  - target: {kind: Deployment, name: app-with-exparse}
    patch: |
      - op: add
        path: /spec/template/spec/initContainers/0/args/-
        value: --config-dir=/var/lib/exparse
      - op: add
        path: /spec/template/spec/initContainers/0/volumeMounts/-
        value: {name: exparse-large-configs, mountPath: /var/lib/exparse, readOnly: true}
