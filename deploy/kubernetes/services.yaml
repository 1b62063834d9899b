# The console and the API. When Redis or the broker fails, every pod stops being ready at once. This Service keeps
# them reachable, so that people can see the cause.
apiVersion: v1
kind: Service
metadata:
  name: presenced
  labels:
    app.kubernetes.io/name: presenced
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: presenced
  ports:
    - { name: http, port: 8470, targetPort: http }
---
# Only the pods that are ready, and so none while Redis or the broker is down.
apiVersion: v1
kind: Service
metadata:
  name: presenced-ready
  labels:
    app.kubernetes.io/name: presenced
spec:
  selector:
    app.kubernetes.io/name: presenced
  ports:
    - { name: http, port: 8470, targetPort: http }
---
# An address for each pod, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: presenced-pods
  labels:
    app.kubernetes.io/name: presenced
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: presenced
  ports:
    - { name: http, port: 8470, targetPort: http }
