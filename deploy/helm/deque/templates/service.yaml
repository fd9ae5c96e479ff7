apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "deque.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "deque.labels" . | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
    - {name: apps, port: {{ (include "deque.apps" . | fromJson).port }}, targetPort: apps}
