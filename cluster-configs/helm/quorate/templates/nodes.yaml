{{- $scheme := include "quorate.scheme" . | upper -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "quorate.nodeLabels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicas }}
  # The first pod cannot become ready alone, and a pod that is down must not keep another from being made again.
  podManagementPolicy: Parallel
  # With Parallel, a RollingUpdate deletes the last pod even while another is down, and ignores the disruption budget.
  # So the controller replaces no pod by itself, and cluster-configs/helm/roll evicts them.
  updateStrategy: { type: OnDelete }
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "quorate.nodeLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "quorate.nodeLabels" . | nindent 8 }}
      annotations:
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        # Each pod keeps the node file that it was made with. A shared ConfigMap would hand a new release's keys to an
        # old container that restarts, which would refuse them.
        quorate/node-file: | {{- include "quorate.nodeFile" . | trim | nindent 10 }}
    spec:
      {{- include "quorate.podSettings" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        # Two pods on one machine would make its failure the cluster's.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ quote .Values.topologyKey }}
              labelSelector:
                matchLabels: {{- include "quorate.nodeLabels" . | nindent 18 }}
      containers:
        - name: quorate
          image: {{ quote .Values.image }}
          args: [node, --config, /etc/quorate/node.toml]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          ports:
            - { name: api, containerPort: 7701 }
            - { name: raft, containerPort: 7801 }
          # /health needs a quorum, so it decides only readiness. The sign-in page at / needs none.
          readinessProbe:
            httpGet: { path: /health, port: api, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 3
          startupProbe:
            httpGet: { path: /, port: api, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /, port: api, scheme: {{ $scheme }} }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          {{- include "quorate.containerSettings" . | nindent 10 }}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - downwardAPI:
                  items:
                    - path: node.toml
                      fieldRef: { fieldPath: "metadata.annotations['quorate/node-file']" }
              - secret: { name: {{ .Values.secretName | default .Release.Name | quote }} }
        {{- include "quorate.commonVolumes" . | nindent 8 }}
  volumeClaimTemplates: {{- include "quorate.dataClaim" .Values.storage | nindent 4 }}
