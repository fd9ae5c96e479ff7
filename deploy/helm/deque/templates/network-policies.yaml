{{- if .Values.networkPolicy.enabled }}
{{- $jobs := dict "matchExpressions" (list (dict "key" "deque.jupyter.org/job" "operator" "Exists")) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "deque.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "deque.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- $appClients := .Values.networkPolicy.appClients }}
  {{- if and (not $appClients) (include "deque.apps" . | fromJson).ingress.enabled }}
  {{- $appClients = list (dict "namespaceSelector" dict) }}
  {{- end }}
  {{- if or .Values.networkPolicy.clients $appClients }}
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports:
        - port: api
        - port: apps
    {{- end }}
    {{- with $appClients }}
    - from: {{ toJson . }}
      ports:
        - port: apps
    {{- end }}
  {{- end }}
---
# The controller reaches these pods through the API server and the kubelet, which no policy stops.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "deque.longName" . }}.jobs
  namespace: {{ include "deque.jobsNamespace" . | quote }}
  labels: {{- include "deque.labels" . | nindent 4 }}
spec:
  podSelector: {{ toJson $jobs }}
  policyTypes: [Ingress, Egress]
  {{- if .Values.networkPolicy.betweenJobs }}
  ingress:
    - from:
        - podSelector: {{ toJson $jobs }}
  {{- end }}
  egress:
    # To any address, since a cluster's DNS may be a pod, a cache on the node or the cloud's own.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # The internet. Clouds' metadata servers are in the ranges left out, and Azure has one more at 168.63.129.16.
    {{- $v4 := list "10.0.0.0/8" "172.16.0.0/12" "192.168.0.0/16" "100.64.0.0/10" "169.254.0.0/16" "168.63.129.16/32" }}
    {{- $v6 := list "fc00::/7" "fe80::/10" }}
    {{- range .Values.networkPolicy.privateRanges }}
    {{- if contains ":" . }}{{ $v6 = append $v6 . }}{{ else }}{{ $v4 = append $v4 . }}{{ end }}
    {{- end }}
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson $v4 }}}
        - ipBlock: {cidr: "::/0", except: {{ toJson $v6 }}}
    # The controller's own policy decides whether it admits them.
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
          podSelector:
            matchLabels: {{- include "deque.labels" . | nindent 14 }}
      ports:
        - {port: 8470, protocol: TCP}
    # So does each of these pods' own: Deque makes one for a gang, which admits only that gang.
    - to:
        - podSelector: {{ toJson $jobs }}
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
