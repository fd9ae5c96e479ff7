{{- $before := include "deque.before" . | fromJson }}
{{- $certificate := $before.certificate }}
{{- $fingerprint := $before.fingerprint }}
{{- if include "deque.makesCertificate" . }}
{{- $made := genSelfSignedCert "Deque" nil nil 10950 }}
{{- $certificate = print $made.Cert $made.Key | b64enc }}
{{- /* As tokens have it: the start of the SHA-256 of the certificate's DER form. */}}
{{- $fingerprint = regexReplaceAll `-----[A-Z ]+-----|\s` $made.Cert "" | b64dec | sha256sum | trunc 40 }}
{{- end }}
# A Secret, since settings may hold a mail password or a pool's variables.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "deque.labels" . | nindent 4 }}
data:
  deque_config.json: {{ include "deque.config" . | b64enc }}
  {{- with $certificate }}
  certificate.pem: {{ . }}
  {{- end }}
---
# The variables with which users' servers reach the controller.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-client
  labels: {{- include "deque.labels" . | nindent 4 }}
  annotations:
    # It describes the home, whose claim is kept too.
    helm.sh/resource-policy: keep
data:
  DEQUE_URL: {{ include "deque.url" . | quote }}
  DEQUE_FINGERPRINT: {{ if .Values.controller.tls_certificate }}""{{ else }}{{ .Values.fingerprint | default $fingerprint | default "" | quote }}{{ end }}
