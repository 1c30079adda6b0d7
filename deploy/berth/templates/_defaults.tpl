{{/* Values whose default depends on other values, or on the cluster. `helm upgrade --reuse-values` can leave any new value unset. */}}

{{/* Not empty if the gate is on. */}}
{{- define "berth.hasGate" -}}
{{- $canLift := and .Values.controller.enabled (not .Values.controller.dryRun) (gt (int .Values.controller.replicas) 0) }}
{{- with .Values.gate }}
{{- if and .enabled (not $canLift) }}
{{- fail "gate.enabled needs a controller that runs and is no dry run, or pods would stay gated" }}
{{- end }}
{{- if and $canLift (ne (toString .enabled) "false") }}true{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if the controller's pods use their node's network. */}}
{{- define "berth.usesHostNetwork" -}}
{{- if and (include "berth.hasGate" .) .Values.gate.hostNetwork }}true{{ end }}
{{- end }}

{{/* The kubelet has port 10250 on a node's network, and also in every pod on EKS Fargate. */}}
{{- define "berth.webhookPort" -}}
{{- if .Values.gate.port }}{{ int .Values.gate.port }}
{{- else if .Values.gate.hostNetwork }}10260
{{- else if contains "-eks-" (print .Values.kubernetesVersion " " .Capabilities.KubeVersion.Version) }}9443
{{- else }}10250
{{- end }}
{{- end }}

{{/* On a node's network, port 8080 is often taken. */}}
{{- define "berth.metricsPort" -}}
{{ .Values.controller.metricsPort | default (include "berth.usesHostNetwork" . | empty | ternary 8080 10261) | int }}
{{- end }}

{{/*
A pod with an emptyDir makes `kubectl drain` refuse its node. The built-in guest needs only a few megabytes for its compiled code, and
every pod has that much in /dev/shm. So this is not empty only if there is a guest to download, or a volume was chosen.
*/}}
{{- define "berth.hasCacheVolume" -}}
{{- if or .Values.guest.url .Values.cacheVolume }}true{{ end }}
{{- end }}

{{- define "berth.cacheDir" -}}
{{ include "berth.hasCacheVolume" . | empty | ternary "/dev/shm/berth" "/var/cache/berth" }}
{{- end }}

{{/* The user who runs berth-scheduler outside the chart, or nothing. */}}
{{- define "berth.externalUser" -}}
{{- if not .Values.scheduler.enabled }}
{{- .Values.scheduler.externalUser | default (eq .Values.schedulerName "default-scheduler" | ternary "system:kube-scheduler" "") }}
{{- end }}
{{- end }}

{{/* Not empty on OpenShift. */}}
{{- define "berth.isOpenShift" -}}
{{- $set := (.Values.openShift).enabled }}
{{- if kindIs "bool" $set | ternary (eq (toString $set) "true") (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end }}
{{- end }}

{{- define "berth.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if include "berth.isOpenShift" . }}
{{- /* OpenShift gives each namespace its own users, and refuses the image's. A user that someone chose is kept. */}}
{{- range list "runAsUser" "runAsGroup" }}
{{- if eq (int (get $context .)) 65532 }}{{ $context = omit $context . }}{{ end }}
{{- end }}
{{- end }}
{{- if .Values.cacheVolume }}
{{- /*
fsGroup makes a new volume writable. By default the kubelet would also let the group write to every file at each mount, and Berth
refuses compiled code that others can write to.
*/}}
{{- $context = merge $context (dict "fsGroupChangePolicy" "OnRootMismatch") }}
{{- if and $context.runAsGroup (not (hasKey $context "fsGroup")) }}{{ $_ := set $context "fsGroup" $context.runAsGroup }}{{ end }}
{{- end }}
{{- toJson $context }}
{{- end }}
