{{- define "berth.controllerContainer" -}}
{{- $guest := .Values.guest -}}
{{- $gate := .Values.gate -}}
command: [berth, controller]
args:
  - --scheduler-name={{ .Values.schedulerName }}
  - --grace={{ .Values.controller.grace }}
  - --listen=:{{ include "berth.metricsPort" . }}
  - --leader-elect-namespace={{ .Release.Namespace }}
  - --leader-elect-name={{ include "berth.name" (list . "controller") }}
  - --plugin-config=/etc/berth/guest.yaml
  {{- with $guest.url }}
  - {{ print "--plugin=" . | toJson }}
  {{- end }}
  {{- with $guest.sha256 }}
  - --plugin-sha256={{ . }}
  {{- end }}
  {{- if $guest.plainHTTP }}
  - --plain-http
  {{- end }}
  {{- if $guest.ca }}
  - --ca-file=/etc/berth/ca.crt
  {{- end }}
  {{- if .Values.controller.dryRun }}
  - --dry-run
  {{- end }}
  {{- if .Values.controller.redirect }}
  - --redirect
  {{- end }}
  {{- if .Values.controller.protectSnapshots }}
  - --protect-snapshots
  {{- end }}
  {{- if include "berth.hasGate" . }}
  - --gate
  - --gate-failure-policy={{ $gate.failurePolicy }}
  - --webhook-listen=:{{ include "berth.webhookPort" . }}
  - --webhook-name={{ include "berth.name" (list . "webhook") }}
  {{- if $gate.certManager }}
  - --webhook-cert-dir=/etc/berth-webhook
  {{- end }}
  {{- end }}
  {{- range .Values.controller.extraArgs }}
  - {{ toJson . }}
  {{- end }}
ports:
  - {name: metrics, containerPort: {{ include "berth.metricsPort" . }}}
{{- if include "berth.hasGate" . }}
  - {name: webhook, containerPort: {{ include "berth.webhookPort" . }}}
# The API server goes on calling a replica until it hears that it is stopping.
lifecycle: {preStop: {sleep: {seconds: 5}}}
{{- end }}
{{- end }}

{{- if .Values.controller.enabled }}
{{- $probe := dict "scheme" "HTTP" "liveness" "/healthz" }}
{{- $certificate := and (include "berth.hasGate" .) (.Values.gate).certManager }}
{{- include "berth.workload" (dict "root" . "component" "controller" "container" (include "berth.controllerContainer" .) "probe" $probe "certificate" $certificate "hostNetwork" (include "berth.usesHostNetwork" .)) }}
---
# The guest's permissions are in guest-rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" (list . "controller") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [events, namespaces, nodes, pods], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  {{- if not .Values.controller.dryRun }}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- end }}
  {{- if include "berth.patchesNodes" . }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
{{ include "berth.nodePolicy" (dict "root" . "component" "controller" "metadata" (include "berth.clusterMetadata" (list . "controller"))) }}
  {{- else if and .Values.controller.protectSnapshots (not .Values.controller.dryRun) }}
  {{- fail "controller.protectSnapshots needs controller.patchNodes" }}
  {{- end }}
{{- end }}
