{{- /*
The controller and `helm test` check the webhook by creating a pod as a dry run. RBAC cannot tell a dry run from a real request, and
whoever creates a pod can act as any account of its namespace. So a policy denies these accounts every pod that would be stored.
*/}}
{{- if include "berth.hasGate" . }}
{{- $this := list . "webhook-check" }}
{{- $name := include "berth.name" $this }}
{{- $accounts := list "controller" "test" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: is-berths-account
      expression: >-
        request.userInfo.username in [
        {{- range $accounts }}
        'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "berth.name" (list $ .) }}',
        {{- end }}
        ]
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: Berth may create a pod only as a dry run
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "berth.metadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "berth.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  {{- range $accounts }}
  {{- include "berth.subject" (list $ .) | nindent 2 }}
  {{- end }}
{{- end }}
