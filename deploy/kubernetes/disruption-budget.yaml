apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: presenced
  labels:
    app.kubernetes.io/name: presenced
spec:
  maxUnavailable: 1
  # No pod is ready while Redis or the broker is down, and that must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: presenced
