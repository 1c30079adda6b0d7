{{- if .Values.routing.enabled }}
{{- $this := list . "routing" }}
{{- $version := ge (include "berth.clusterMinor" . | int) 36 | ternary "v1" "v1beta1" }}
{{- $labels := .Values.routing.namespaceSelector.matchLabels }}
{{- $expressions := .Values.routing.namespaceSelector.matchExpressions | default list }}
{{- with .Values.routing.namespaces }}
{{- $expressions = append $expressions (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .) }}
{{- end }}
{{- if not (or $labels $expressions) }}
{{- fail "routing needs routing.namespaces or routing.namespaceSelector" }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  # A fault in the policy must never keep a pod from being created.
  failurePolicy: Ignore
  # A later webhook may add a claim.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    # Berth cannot place its own pods, which may have a claim for their cache.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [berth]}
  matchConditions:
    # The API server has filled in the default by now.
    - name: names-no-other-scheduler
      expression: object.spec.?schedulerName.orValue('default-scheduler') == 'default-scheduler'
    - name: has-no-node
      expression: object.spec.?nodeName.orValue('') == ''
    - name: has-a-claim
      expression: >-
        has(object.spec.volumes) &&
        object.spec.volumes.exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/spec/schedulerName', value: {{ quote .Values.schedulerName }}}]
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: {{ include "berth.name" $this }}
  matchResources:
    namespaceSelector:
      matchLabels: {{ $labels | default dict | toJson }}
      matchExpressions: {{ toJson $expressions }}
{{- end }}
