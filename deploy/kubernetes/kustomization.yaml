# Two daemons, for a Redis and a broker that you already have. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
  - disruption-budget.yaml
images:
  # Where you pushed the image.
  - name: presenced
    newName: registry.example.com/presenced
    newTag: 0.1.0
configMapGenerator:
  # Its name ends in a hash of the file, so a change of settings replaces the pods.
  - name: presenced
    files: [presenced.toml]
