{{/* Templates that take a list want the root context and a component's name. */}}

{{- define "berth.name" -}}
{{- $root := first . -}}
{{- $release := $root.Release.Name -}}
{{ contains "berth" $release | ternary $release (printf "%s-berth" $release) }}-{{ last . }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.name" . }}
labels: {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{- define "berth.metadata" -}}
{{ include "berth.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "berth.subject" -}}
- kind: ServiceAccount
  name: {{ include "berth.name" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "berth.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository: no image is published, so build one as docs/install.md shows" $image.repository -}}
{{- if $image.digest }}{{ $repository }}@{{ $image.digest }}
{{- else }}{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{- define "berth.guestConfig" -}}
{{- with .Values.guest.config }}{{ kindIs "string" . | ternary . (toYaml .) }}{{ end }}
{{- end }}

{{- define "berth.podSettings" -}}
{{- $values := (first .).Values -}}
serviceAccountName: {{ include "berth.name" . }}
enableServiceLinks: false
securityContext: {{ include "berth.podSecurityContext" (first .) }}
{{- range $key, $value := pick $values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rules that let an account lift a pod's gate. */}}
{{- define "berth.liftingRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- if include "berth.isOpenShift" . }}
# OpenShift admits a change of a pod's spec only under an SCC that the caller, or the pod's own account, may use.
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  {{- with (.Values.openShift).securityContextConstraints }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [use]
{{- end }}
{{- end }}

{{/* Takes the hook's events and its weight. Helm creates the lightest first, and deletes these once the hook's Jobs have ended. */}}
{{- define "berth.hook" -}}
annotations:
  helm.sh/hook: {{ first . }}
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- define "berth.containerSettings" -}}
image: {{ include "berth.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
