apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "quorate.nodeLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A pod that is not ready is part of no quorum. Once three of five pods have a new stored format, the other two are
  # not ready, and the default policy would never let them be replaced.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "quorate.nodeLabels" . | nindent 6 }}
