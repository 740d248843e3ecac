# Makes the standalone variant require a client certificate, and parse only with named configs.
# The Secret exparse-tls is yours to make, with the keys tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: exparse}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: exparse-tls, secret: {secretName: exparse-tls}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: exparse-tls, mountPath: /etc/exparse-tls, readOnly: true}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-cert=/etc/exparse-tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-key=/etc/exparse-tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-client-ca=/etc/exparse-tls/ca.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --client-configs=false
