# Three nodes, in any namespace. They need the image, and a secret named quorate. See docs/guides/operate/install.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: quorate
data:
  node.toml: |
    name = "${POD_NAME}"
    data_dir = "/var/lib/quorate/data"
    api = "${POD_NAME}.quorate.${POD_NAMESPACE}.svc:7701"
    api_bind = "0.0.0.0:7701"
    raft = "${POD_NAME}.quorate:7801"
    raft_bind = "0.0.0.0:7801"
    peers = ["quorate-0.quorate:7801", "quorate-1.quorate:7801", "quorate-2.quorate:7801"]
    secret_file = "cluster.secret"
    secrets_dir = "/etc/quorate-jobs"
    # With the log, long output and room for a backup, this fits the volume below.
    history_bytes = "3GiB"
    # It is fixed when the cluster is founded.
    timezone = "UTC"
    # With true, commands run inside these pods, where they can read the secret.
    shell = false
    # Kubernetes kills a pod in the end, so the node ends its attempts first, and reports them.
    drain = "1h"
---
apiVersion: v1
kind: Service
metadata:
  name: quorate
spec:
  clusterIP: None
  # No pod is ready before there is a quorum, and there is none until they find each other.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: quorate
  ports:
    - { name: api, port: 7701 }
    - { name: raft, port: 7801 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorate
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorate
spec:
  serviceName: quorate
  replicas: 3
  # The first pod cannot become ready alone. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quorate
    spec:
      # Keep this longer than `drain`.
      terminationGracePeriodSeconds: 3660
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        # Two pods on one machine would make its failure the cluster's.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: quorate
      containers:
        - name: quorate
          image: quorate:0.1.0
          args: [node, --config, /etc/quorate/node.toml]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
          ports:
            - { name: api, containerPort: 7701 }
            - { name: raft, containerPort: 7801 }
          # /health needs a quorum, so it decides only readiness. The sign-in page at / needs none.
          readinessProbe:
            httpGet: { path: /health, port: api, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 3
          startupProbe:
            httpGet: { path: /, port: api, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /, port: api, scheme: HTTPS }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/quorate }
            - { name: config, mountPath: /etc/quorate, readOnly: true }
            - { name: job-secrets, mountPath: /etc/quorate-jobs, readOnly: true }
            - { name: home, mountPath: /home/quorate }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: quorate }
              - secret: { name: quorate }
        - name: job-secrets
          secret: { secretName: quorate-jobs, optional: true, defaultMode: 0440 }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
