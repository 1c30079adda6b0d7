{{- define "berth.webhookClient" -}}
# Whoever makes the certificate fills in caBundle. The chart never sets it, so that no sync or upgrade takes it back.
clientConfig:
  service: {name: {{ include "berth.name" (list . "webhook") }}, namespace: {{ quote .Release.Namespace }}, path: /mutate, port: {{ include "berth.webhookPort" . }}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 3
{{- end }}

{{- define "berth.webhook" -}}
{{- $gate := .Values.gate -}}
{{- $notSystem := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system") -}}
{{ include "berth.webhookClient" . }}
# A later webhook may add a claim, or set nodeName.
reinvocationPolicy: IfNeeded
objectSelector:
  matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [berth]}]
namespaceSelector:
  {{- with $gate.namespaceSelector.matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions: {{ append ($gate.namespaceSelector.matchExpressions | default list) $notSystem | toJson }}
{{- end }}

{{- if include "berth.hasGate" . }}
{{- $port := include "berth.webhookPort" . }}
{{- if eq $port (include "berth.metricsPort" .) }}
{{- fail "gate.port and controller.metricsPort must differ" }}
{{- else if and .Values.gate.hostNetwork (eq $port "10250") }}
{{- fail "gate.hostNetwork needs a gate.port other than 10250, which is the kubelet's" }}
{{- end }}
{{- $this := list . "webhook" }}
{{- $name := include "berth.name" $this }}
{{- $certManager := .Values.gate.certManager }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "berth.clusterMetadata" $this | nindent 2 }}
  annotations:
    # AKS would otherwise edit each namespaceSelector, and Helm 4 would then refuse every upgrade and rollback as a conflict.
    admissions.enforcer/disabled: "true"
    {{- if $certManager }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
  - name: pods.gate.berth.sched
    {{- include "berth.webhook" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    # The API server calls a webhook again only if it called it the first time. A pod with no claim must therefore match, or a
    # claim that a later webhook adds would be missed.
    matchConditions:
      - name: has-no-node-or-a-gate
        expression: object.spec.?nodeName.orValue('') == '' || has(object.spec.schedulingGates)
      {{- if .Values.gate.skipPlainPods }}
      - name: has-a-claim-or-a-rule
        expression: >-
          has(object.spec.volumes) &&
          object.spec.volumes.exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral)) ||
          has(object.metadata.annotations) && object.metadata.annotations.exists(key,
          {{ concat (list "berth.sched/" "gate.berth.sched/") .Values.gate.extraAnnotationPrefixes | toJson }}.exists(prefix, key.startsWith(prefix)))
      {{- end }}
  - name: claims.gate.berth.sched
    {{- include "berth.webhook" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims], scope: Namespaced}
    matchConditions:
      - name: has-a-source
        expression: has(object.spec.dataSource) || has(object.spec.dataSourceRef)
  # The dry run that checks the webhook must reach it even if the entries above leave out the release's namespace.
  - name: check.gate.berth.sched
    {{- include "berth.webhookClient" . | nindent 4 }}
    objectSelector:
      matchLabels: {berth.sched/webhook-check: "true"}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "berth.selector" (list . "controller") | nindent 4 }}
  ports: [{name: webhook, port: {{ $port }}, targetPort: webhook}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
rules:
  {{- include "berth.liftingRules" . | nindent 2 }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get{{ if not $certManager }}, update{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- include "berth.subject" (list . "controller") | nindent 2 }}
{{- end }}
