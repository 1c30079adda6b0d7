{{/*
A program's Deployment, account, Lease permissions and disruption budget.
Takes root, component, container (the fields that differ, as YAML), probe (scheme and liveness path),
certificate (whether to mount cert-manager's) and hostNetwork.
*/}}
{{- define "berth.workload" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .component -}}
{{- $this := list .root .component -}}
{{- $name := include "berth.name" $this -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "berth.metadata" $this | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.clusterMetadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- include "berth.subject" $this | nindent 2 }}
{{- if not $own.dryRun }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "berth.metadata" $this | nindent 2 }}
rules:
  # RBAC cannot limit `create` to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "berth.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- include "berth.subject" $this | nindent 2 }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    {{- if .hostNetwork }}
    # Two replicas cannot share a node's ports, so a further replica may find no node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    # A bad guest or configuration stops the rollout with the old replicas still serving.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "berth.labels" $this | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- $checksum := include (print .root.Template.BasePath "/config.yaml") .root | sha256sum }}
      annotations: {{- merge (dict "checksum/config" $checksum) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "berth.podSettings" $this | nindent 6 }}
      {{- if .hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if not $values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "berth.selector" $this | nindent 20 }}
                # If old replicas counted, the new ones would avoid their node and could end up together.
                matchLabelKeys: [pod-template-hash]
      {{- end }}
      containers:
        - name: {{ .component }}
          {{- include "berth.containerSettings" .root | nindent 10 }}
          {{- .container | nindent 10 }}
          env:
            - {name: BERTH_CACHE_DIR, value: {{ include "berth.cacheDir" .root }}}
            {{- if $values.guest.credentialsSecret }}
            - {name: DOCKER_CONFIG, value: /etc/berth-registry}
            {{- end }}
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          # Fetching and compiling the guest comes before serving.
          startupProbe:
            httpGet: {path: {{ .probe.liveness }}, port: metrics, scheme: {{ .probe.scheme }}}
            # Each failed probe raises an Unhealthy Event, so the first one waits for a normal start to end.
            initialDelaySeconds: 5
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: {{ .probe.liveness }}, port: metrics, scheme: {{ .probe.scheme }}}
            timeoutSeconds: 15
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: {{ .probe.scheme }}}
            timeoutSeconds: 5
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
            {{- if include "berth.hasCacheVolume" .root }}
            - {name: cache, mountPath: {{ include "berth.cacheDir" .root }}}
            {{- end }}
            {{- if $values.guest.credentialsSecret }}
            - {name: registry, mountPath: /etc/berth-registry, readOnly: true}
            {{- end }}
            {{- if .certificate }}
            - {name: webhook, mountPath: /etc/berth-webhook, readOnly: true}
            {{- end }}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "berth.name" (list .root "config") }}}
        {{- if include "berth.hasCacheVolume" .root }}
        - name: cache
          {{- $values.cacheVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- end }}
        {{- with $values.guest.credentialsSecret }}
        - name: registry
          secret:
            secretName: {{ quote . }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
        {{- if .certificate }}
        - name: webhook
          secret:
            secretName: {{ include "berth.name" (list .root "webhook-tls") }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- end }}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
