{{- $apps := include "deque.apps" . | fromJson }}
{{- if $apps.ingress.enabled }}
{{- $domain := required "Set apps.domain, since each app needs a subdomain of its own." $apps.domain }}
{{- $hosts := list $domain (print "*." $domain) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}-apps
  labels: {{- include "deque.labels" . | nindent 4 }}
  annotations: {{ $apps.ingress.annotations | default dict | toJson }}
spec:
  {{- with $apps.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      {{- with $apps.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $.Release.Name }}
                port: {name: apps}
    {{- end }}
{{- end }}
