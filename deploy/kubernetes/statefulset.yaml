# The daemons keep no state. They are a StatefulSet because each needs a name that stays: the broker keeps reports
# for a daemon under its name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: presenced
  labels:
    app.kubernetes.io/name: presenced
spec:
  replicas: 2
  serviceName: presenced-pods
  # A pod is created without waiting for another to be ready. Updates still go one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: presenced
  template:
    metadata:
      labels:
        app.kubernetes.io/name: presenced
    spec:
      # 5 s of preStop and 10 s of stop_timeout, with time to spare.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: presenced
      containers:
        - name: presenced
          image: presenced
          args: [serve, --config, /etc/presenced/config/presenced.toml]
          env:
            - name: PRESENCED_INSTANCE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            # A variable, so that commands run with `kubectl exec` find the token too.
            - name: PRESENCED_HTTP__TOKEN_FILE
              value: /etc/presenced/secrets/http-token
          ports:
            - name: http
              containerPort: 8470
          # Neither probe that restarts the daemon asks /readyz: a restart does not bring back Redis or the broker.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          lifecycle:
            # The daemon closes its port at SIGTERM, so presenced-ready gets time to stop sending to it.
            preStop:
              exec:
                command: [sleep, "5"]
          # docs/scaling.md has the figures for a larger fleet. A CPU limit would stall the daemon in a burst.
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/presenced/config, readOnly: true }
            - { name: secrets, mountPath: /etc/presenced/secrets, readOnly: true }
      volumes:
        - name: config
          configMap:
            name: presenced
        - name: secrets
          secret:
            secretName: presenced
            # 0440: readable by fsGroup.
            defaultMode: 288
