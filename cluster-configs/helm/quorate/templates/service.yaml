apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "quorate.nodeLabels" . | nindent 4 }}
spec:
  clusterIP: None
  # No pod is ready before there is a quorum, and there is none until they find each other.
  publishNotReadyAddresses: true
  selector: {{- include "quorate.nodeLabels" . | nindent 4 }}
  ports:
    - { name: api, port: 7701 }
    - { name: raft, port: 7801 }
