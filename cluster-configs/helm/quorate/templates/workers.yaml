{{- $workers := .Values.workers }}
{{- if $workers.replicas }}
{{- $secret := $workers.secretName | default (print .Release.Name "-worker") | quote }}
# The cluster expects each worker that it has seen to come back, so workers need the stable names of a StatefulSet.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- include "quorate.workerLabels" . | nindent 4 }}
spec:
  # Workers only dial out, so this Service does not exist.
  serviceName: {{ .Release.Name }}-worker
  replicas: {{ $workers.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "quorate.workerLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "quorate.workerLabels" . | nindent 8 }}
    spec:
      {{- include "quorate.podSettings" . | nindent 6 }}
      nodeSelector: {{ toJson $workers.nodeSelector }}
      tolerations: {{ toJson $workers.tolerations }}
      containers:
        - name: worker
          image: {{ $workers.image | default .Values.image | quote }}
          args:
            - worker
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/quorate/worker
            - --secrets-dir=/etc/quorate-jobs
            - --drain={{ int .Values.drainSeconds }}s
            {{- range $key, $value := $workers.labels }}
            - {{ printf "--label=%s=%s" $key $value | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: QUORATE_SERVER
              value: {{ include "quorate.servers" . | quote }}
            - name: QUORATE_TOKEN
              valueFrom: { secretKeyRef: { name: {{ $secret }}, key: token } }
            - name: QUORATE_CA
              value: /etc/quorate/ca.pem
          resources: {{ toJson $workers.resources }}
          {{- include "quorate.containerSettings" . | nindent 10 }}
      volumes:
        - name: config
          secret:
            secretName: {{ $secret }}
            items: [{ key: ca.pem, path: ca.pem }]
        {{- include "quorate.commonVolumes" . | nindent 8 }}
  volumeClaimTemplates:
    {{- include "quorate.dataClaim" (dict "size" $workers.storageSize "className" .Values.storage.className) | nindent 4 }}
{{- end }}
