{{/* Not empty if the controller may patch nodes. `helm upgrade --reuse-values` can leave patchNodes unset. */}}
{{- define "berth.patchesNodes" -}}
{{- with .Values.controller }}
{{- if and .enabled (not .dryRun) (ne (toString .patchNodes) "false") }}true{{ end }}
{{- end }}
{{- end }}

{{/*
RBAC cannot limit `patch` to some fields, so this policy keeps an account to Berth's own labels and annotations on a node.
Takes root, component (whose account it limits) and metadata (as YAML).
*/}}
{{- define "berth.nodePolicy" -}}
{{- $name := include "berth.name" (list .root .component) -}}
{{- $marks := list "berth.sched/protected" "cluster-autoscaler.kubernetes.io/scale-down-disabled" "karpenter.sh/do-not-disrupt" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- .metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: is-berths-account
      expression: request.userInfo.username == 'system:serviceaccount:{{ .root.Release.Namespace }}:{{ $name }}'
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: object.spec == oldObject.spec
      message: Berth may not change a node's spec
      reason: Forbidden
    - expression: >-
        [variables.labels, variables.oldLabels].all(labels, labels.all(key,
        key.startsWith('rule.berth.sched/') || variables.labels[?key] == variables.oldLabels[?key]))
      message: Berth may change only the labels under rule.berth.sched/
      reason: Forbidden
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key in {{ toJson $marks }} ||
        variables.annotations[?key] == variables.oldAnnotations[?key]))
      message: Berth may change only the annotations {{ join ", " $marks }}
      reason: Forbidden
    - expression: >-
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
      message: Berth may not change a node's finalizers, owners or generateName
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- .metadata | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
