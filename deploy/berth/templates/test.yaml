{{- /* What `helm test` runs. Only the pod is a hook, since `helm test --logs` in Helm 3 takes every test hook for a pod. */}}
{{- if .Values.controller.enabled }}
{{- $this := list . "test" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "berth.metadata" $this | nindent 2 }}
---
# The guest's permissions are in guest-rbac.yaml, and those for the dry run of a pod in gate-check.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [events, namespaces, nodes, pods], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "berth.name" (list . "webhook") }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" $this }}}
subjects: {{- include "berth.subject" $this | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "berth.name" $this }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "berth.labels" $this | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  {{- /* The pod stays until the next test, so that its log can be read. */}}
  {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
  annotations: {{- merge $hook .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "berth.podSettings" $this | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "berth.containerSettings" . | nindent 6 }}
      command: [berth, doctor, --controller-namespace={{ .Release.Namespace }}]
      env: [{name: BERTH_CACHE_DIR, value: /dev/shm/berth}]
      resources: {{- toYaml .Values.controller.resources | nindent 8 }}
{{- end }}
