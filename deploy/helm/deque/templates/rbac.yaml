{{- $name := include "deque.longName" . }}
{{- $account := dict "kind" "ServiceAccount" "name" .Release.Name "namespace" .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "deque.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ include "deque.jobsNamespace" . | quote }}
  labels: {{- include "deque.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [create, get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ include "deque.jobsNamespace" . | quote }}
  labels: {{- include "deque.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ toJson $account }}]
{{- if not .Values.pool.capacity }}
---
# To count what is free.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "deque.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "deque.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ toJson $account }}]
{{- end }}
