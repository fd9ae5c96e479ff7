{{- define "deque.labels" -}}
app.kubernetes.io/name: deque
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "deque.jobsNamespace" -}}
{{ .Values.jobs.namespace | default (printf "%s-jobs" .Release.Namespace) }}
{{- end }}

{{/* For objects outside the release's namespace, where two releases may have one name. */}}
{{- define "deque.longName" -}}
{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{/*
What earlier releases have left, as JSON. Agents, tokens and users' servers rely on what they were told then.
A claim that the chart didn't make counts as a new home, until a release has run on it.
*/}}
{{- define "deque.before" -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (.Values.storage.existingClaim | default .Release.Name) }}
{{- $secret := (lookup "v1" "Secret" .Release.Namespace .Release.Name).data | default dict }}
{{- $told := (lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-client" .Release.Name)).data | default dict }}
{{- $settings := (get $secret "deque_config.json" | b64dec | default "{}" | fromJson).Controller | default dict }}
{{- if and $claim (or $secret $told (not .Values.storage.existingClaim)) }}
{{- $secure := hasPrefix "https:" (get $told "DEQUE_URL") }}
{{- $hasOwn := and $settings.tls (not $settings.tls_certificate) }}
{{- toJson (dict "home" true "secure" $secure "hasOwn" $hasOwn "fingerprint" (get $told "DEQUE_FINGERPRINT") "certificate" (get $secret "certificate.pem")) }}
{{- else }}
{{- toJson dict }}
{{- end }}
{{- end }}

{{/* "true" if the port speaks TLS: as the values say, or else as it did, and in a new home unless its URL is plain. */}}
{{- define "deque.secure" -}}
{{- $own := .Values.controller }}
{{- $before := include "deque.before" . | fromJson }}
{{- if $own.tls_certificate }}true
{{- else if kindIs "bool" $own.tls }}{{ if $own.tls }}true{{ end }}
{{- else if $before.home }}{{ if $before.secure }}true{{ end }}
{{- else if not (hasPrefix "http://" ($own.public_url | default "")) }}true
{{- end }}
{{- end }}

{{- define "deque.url" -}}
http{{ if include "deque.secure" . }}s{{ end }}://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end }}

{{/* "true" if the home needs a certificate of its own, and has none. */}}
{{- define "deque.makesCertificate" -}}
{{- $before := include "deque.before" . | fromJson }}
{{- if and (include "deque.secure" .) (not (or .Values.controller.tls_certificate $before.fingerprint $before.hasOwn $before.certificate)) }}true{{ end }}
{{- end }}

{{/* The values under `apps`, as JSON. An upgrade with --reuse-values has none. */}}
{{- define "deque.apps" -}}
{{ mergeOverwrite (dict "port" 8471 "ingress" dict) (deepCopy (.Values.apps | default dict)) | toJson }}
{{- end }}

{{/* What the other objects rely on wins over the values. */}}
{{- define "deque.config" -}}
{{- if (.Values.pool.settings.kubernetes | default dict).capacity }}
{{- fail "State the capacity in pool.capacity, which also takes away the cluster-wide rights." }}
{{- end }}
{{- $here := dict "in_cluster" true "namespace" (include "deque.jobsNamespace" .) "capacity" .Values.pool.capacity }}
{{- $pool := mergeOverwrite (deepCopy .Values.pool.settings) (dict "kubernetes" $here) }}
{{- $fixed := dict "listen" "0.0.0.0:8470" "apps_listen" "0.0.0.0:8471" "local" false "pools" (dict .Values.pool.name $pool) }}
{{- $defaults := dict "public_url" (include "deque.url" .) }}
{{- $apps := include "deque.apps" . | fromJson }}
{{- if $apps.domain }}
{{- $_ := merge $defaults (dict "apps_domain" $apps.domain "apps_url" (print "https://" $apps.domain)) }}
{{- $_ := set $defaults "apps_tls" false }}
{{- else }}
{{- $scheme := eq (include "deque.secure" .) "true" | ternary "https" "http" }}
{{- $_ := set $defaults "apps_url" (printf "%s://%s.%s.svc:%v" $scheme .Release.Name .Release.Namespace $apps.port) }}
{{- end }}
{{- $before := include "deque.before" . | fromJson }}
{{- if include "deque.makesCertificate" . | or $before.certificate }}
{{- $_ := set $defaults "first_certificate" "/etc/deque/certificate.pem" }}
{{- end }}
{{- if and $before.home (not .Values.controller.tls_certificate) }}
{{- $_ := set $fixed "tls" (eq (include "deque.secure" .) "true") }}
{{- end }}
{{- $settings := mergeOverwrite $defaults (deepCopy .Values.controller) $fixed }}
{{- toJson (dict "Controller" $settings) }}
{{- end }}
