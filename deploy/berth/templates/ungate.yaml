{{- /* Before the gate goes, this removes the webhook and then lifts the gates, while the controller's permissions last. */}}
{{- $this := list . "ungate" }}
{{- $webhook := include "berth.name" (list . "webhook") }}
{{- $hook := "" }}
{{- if (.Values.gate).enabled }}
{{- $hook = "pre-delete" }}
{{- else if and .Release.IsUpgrade (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" $webhook) }}
{{- $hook = "pre-upgrade" }}
{{- end }}
{{- if $hook }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- merge (include "berth.labels" $this | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "berth.podSettings" (list . "controller") | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: ungate
          {{- include "berth.containerSettings" . | nindent 10 }}
          command: [berth, ungate, --all-namespaces, --delete-webhook={{ $webhook }}]
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
{{- end }}
