{{- /*
A controller would put its marks back, so this Job runs only once the release, and with it the controller's permissions, has been
deleted. It therefore brings an account of its own.
*/}}

{{- if include "berth.patchesNodes" . }}
{{- $this := list . "clean-nodes" }}
{{- $clusterMetadata := include "berth.clusterMetadata" $this }}
{{- $policyMetadata := print $clusterMetadata "\n" (include "berth.hook" (list "post-delete" -2)) }}
{{- include "berth.nodePolicy" (dict "root" . "component" "clean-nodes" "metadata" $policyMetadata) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  {{- include "berth.hook" (list "post-delete" -1) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $clusterMetadata | nindent 2 }}
  {{- include "berth.hook" (list "post-delete" -1) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- if include "berth.hasGate" . }}
  # A pod's template may carry the gate, so a pod can have got it since the gates were lifted.
  {{- include "berth.liftingRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $clusterMetadata | nindent 2 }}
  {{- include "berth.hook" (list "post-delete" -1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" $this }}}
subjects: {{- include "berth.subject" $this | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: post-delete
    # The Job outlives the release, since its log names the labels that it left.
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 3
  # The Job gives up before Helm does, so that a pod that starts late cannot undo the work of a later installation.
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- merge (include "berth.labels" $this | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "berth.podSettings" $this | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: clean-nodes
          {{- include "berth.containerSettings" . | nindent 10 }}
          command: [berth, ungate, --all-namespaces, --clean-nodes]
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
{{- end }}
