{{- /*
This Job lifts every gate once Helm has removed the webhook. It runs after the change and not before, so that an image that cannot be
pulled blocks no uninstall and no rollback. It brings an account of its own, since the controller's permissions are gone by then.

Helm runs the hooks of the release that it rolls back to, so every release without the gate has the hook for a rollback.
*/}}
{{- $this := list . "ungate" }}
{{- $webhook := include "berth.name" (list . "webhook") }}
{{- $events := "post-rollback" }}
{{- if include "berth.hasGate" . }}
{{- $events = "post-delete" }}
{{- else if and .Release.IsUpgrade (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" $webhook) }}
{{- $events = "post-upgrade,post-rollback" }}
{{- end }}
{{- /*
`berth ungate` waits for the pods that are still being admitted only if it is told to delete a webhook. It is given a name that no
configuration has, so that a Job that is left behind cannot delete the webhook of a later installation.
*/}}
{{- $absent := print $webhook "-absent" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  {{- include "berth.hook" (list $events -4) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" $this | nindent 2 }}
  {{- include "berth.hook" (list $events -4) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- include "berth.liftingRules" . | nindent 2 }}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ $absent }}], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" $this | nindent 2 }}
  {{- include "berth.hook" (list $events -4) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" $this }}}
subjects: {{- include "berth.subject" $this | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  {{- include "berth.hook" (list $events -3) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 3
  # The Job gives up before Helm does, so that a pod that starts late cannot lift the gates of a later installation.
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- merge (include "berth.labels" $this | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "berth.podSettings" $this | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: ungate
          {{- include "berth.containerSettings" . | nindent 10 }}
          command: [berth, ungate, --all-namespaces, --delete-webhook={{ $absent }}]
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
