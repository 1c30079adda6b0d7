{{- define "berth.schedulerContainer" -}}
command: [{{ (include "berth.schedulerBuild" . | fromYaml).command }}]
args:
  - --config=/etc/berth/scheduler.yaml
  - --secure-port=10259
  # Metrics are then open to tokens only, which needs no right in kube-system.
  - --authentication-skip-lookup=true
  {{- range .Values.scheduler.extraArgs }}
  - {{ toJson . }}
  {{- end }}
ports: [{name: metrics, containerPort: 10259}]
{{- end }}

{{- if .Values.scheduler.enabled }}
{{- if eq .Values.schedulerName "default-scheduler" }}
{{- fail "two schedulers must not share the name default-scheduler; to replace it, set scheduler.enabled=false and see docs/install.md" }}
{{- end }}
{{- $probe := dict "scheme" "HTTPS" "liveness" "/livez" }}
{{- include "berth.workload" (dict "root" . "component" "scheduler" "container" (include "berth.schedulerContainer" .) "probe" $probe) }}
---
# What kube-scheduler itself uses with its default feature gates. The guest's permissions are in guest-rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" (list . "scheduler") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, replicationcontrollers, services]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # Placing pods, and saying why not.
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  # Preemption.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # Volume binding.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [update]}
  # Dynamic resource allocation.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
  # Checking who asks for metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- range (include "berth.schedulerBuild" . | fromYaml).permissions }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
