{{- define "berth.webhook" -}}
{{- $gate := .Values.gate -}}
{{- $notSystem := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system") -}}
# Whoever makes the certificate fills in caBundle. The chart never sets it, so that no sync or upgrade takes it back.
clientConfig:
  service: {name: {{ include "berth.name" (list . "webhook") }}, namespace: {{ quote .Release.Namespace }}, path: /mutate, port: {{ int $gate.port }}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 3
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

{{- if (.Values.gate).enabled }}
{{- if or (not .Values.controller.enabled) .Values.controller.dryRun (eq (int .Values.controller.replicas) 0) }}
{{- fail "gate.enabled needs a controller that runs and is no dry run, or pods would stay gated" }}
{{- end }}
{{- $this := list . "webhook" }}
{{- $name := include "berth.name" $this }}
{{- $certManager := .Values.gate.certManager }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "berth.clusterMetadata" $this | nindent 2 }}
  {{- if $certManager }}
  annotations: {cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}}
  {{- end }}
webhooks:
  - name: pods.gate.berth.sched
    {{- include "berth.webhook" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    # A plain pod costs no call.
    matchConditions:
      - name: has-a-claim-or-a-rule
        expression: >-
          has(object.spec.volumes) &&
          object.spec.volumes.exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral)) ||
          has(object.metadata.annotations) && object.metadata.annotations.exists(key,
          {{ concat (list "berth.sched/" "gate.berth.sched/") .Values.gate.extraAnnotationPrefixes | toJson }}.exists(prefix, key.startsWith(prefix)))
  - name: claims.gate.berth.sched
    {{- include "berth.webhook" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims], scope: Namespaced}
    matchConditions:
      - name: has-a-source
        expression: has(object.spec.dataSource) || has(object.spec.dataSourceRef)
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "berth.selector" (list . "controller") | nindent 4 }}
  ports: [{name: webhook, port: {{ int .Values.gate.port }}, targetPort: webhook}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [delete{{ if not $certManager }}, get, update{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- include "berth.subject" (list . "controller") | nindent 2 }}
{{- if $certManager }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  secretName: {{ include "berth.name" (list . "webhook-tls") }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  commonName: berth-webhook
  issuerRef: {name: {{ $name }}}
  # With the same key and name, the old certificate is trusted until the replicas have the new one.
  isCA: true
  privateKey: {rotationPolicy: Never}
{{- else }}
---
# The controller fills it in. That it exists spares the controller the right to create Secrets, which has no limit by name.
apiVersion: v1
kind: Secret
metadata: {{- include "berth.metadata" $this | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "berth.metadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "berth.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- include "berth.subject" (list . "controller") | nindent 2 }}
{{- end }}
{{- end }}
