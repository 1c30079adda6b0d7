{{- if include "berth.hasGate" . }}
{{- $this := list . "webhook" }}
{{- $name := include "berth.name" $this }}
{{- if .Values.gate.certManager }}
{{- $authority := list . "webhook-ca" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec: {selfSigned: {}}
---
# After a renewal, replicas serve the old certificate until the kubelet refreshes their Secret. The API server trusts both the
# old and the new one, because this authority has signed both.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "berth.metadata" $authority | nindent 2 }}
spec:
  secretName: {{ include "berth.name" $authority }}
  commonName: berth-webhook-ca
  isCA: true
  duration: 87600h
  # With the same key, the authority's own renewal leaves its signatures valid.
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: {{ $name }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "berth.metadata" $authority | nindent 2 }}
spec:
  ca: {secretName: {{ include "berth.name" $authority }}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  secretName: {{ include "berth.name" (list . "webhook-tls") }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  commonName: berth-webhook
  issuerRef: {name: {{ include "berth.name" $authority }}}
{{- else }}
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
