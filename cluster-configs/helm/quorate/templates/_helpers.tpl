{{- define "quorate.nodeLabels" -}}
app.kubernetes.io/name: quorate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quorate.workerLabels" -}}
app.kubernetes.io/name: quorate-worker
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quorate.scheme" -}}
{{ ternary "http" "https" .Values.plainHttp }}
{{- end }}

{{/* From a host of the form POD.SERVICE.NAMESPACE.svc, a node derives all the names in its certificate. */}}
{{- define "quorate.serviceAddress" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc{{ with .Values.clusterDomain }}.{{ . }}{{ end }}:7701
{{- end }}

{{- define "quorate.servers" -}}
{{- range $ordinal := until (int .Values.replicas) }}
{{- if $ordinal }},{{ end }}
{{- include "quorate.scheme" $ }}://{{ $.Release.Name }}-{{ $ordinal }}.{{ include "quorate.serviceAddress" $ }}
{{- end }}
{{- end }}

{{/* The first three pods found the cluster and the rest join it, so growing from three restarts no pod. */}}
{{- define "quorate.nodeFile" -}}
{{- $peers := list }}
{{- range until (int (min 3 .Values.replicas)) }}
{{- $peers = append $peers (printf "%s-%d.%s:7801" $.Release.Name . $.Release.Name) }}
{{- end -}}
name = "${POD_NAME}"
data_dir = "/var/lib/quorate/data"
api = "${POD_NAME}.{{ include "quorate.serviceAddress" . }}"
api_bind = "0.0.0.0:7701"
raft = "${POD_NAME}.{{ .Release.Name }}:7801"
raft_bind = "0.0.0.0:7801"
peers = {{ toJson $peers }}
secret_file = "cluster.secret"
secrets_dir = "/etc/quorate-jobs"
history_bytes = {{ quote .Values.historyBytes }}
timezone = {{ quote .Values.timezone }}
shell = {{ .Values.shell }}
plain_http = {{ .Values.plainHttp }}
drain = "{{ int .Values.drainSeconds }}s"
{{ .Values.extraConfig }}
{{- end }}

{{/* What the nodes' and the workers' pods have in common. */}}
{{- define "quorate.podSettings" -}}
terminationGracePeriodSeconds: {{ add .Values.drainSeconds 60 }}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "quorate.containerSettings" -}}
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
{{- end }}

{{- define "quorate.commonVolumes" -}}
- name: job-secrets
  secret:
    secretName: {{ .Values.jobSecretName | default (print .Release.Name "-jobs") | quote }}
    optional: true
    defaultMode: 0440
- { name: home, emptyDir: {} }
- { name: tmp, emptyDir: {} }
{{- end }}

{{/* It takes a size and a className. */}}
{{- define "quorate.dataClaim" -}}
- metadata:
    name: data
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .className }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: { storage: {{ .size }} }
{{- end }}
