{{- define "berth.monitoringMetadata" -}}
{{- $metadata := include "berth.metadata" . | fromYaml -}}
{{- $_ := merge $metadata.labels ((first .).Values.monitoring.labels) -}}
{{ toYaml $metadata }}
{{- end }}

{{- $monitoring := .Values.monitoring }}
{{- range $component := list "controller" "scheduler" }}
{{- if and (get $.Values $component).enabled (or $monitoring.services $monitoring.serviceMonitors) }}
{{- $this := list $ (print $component "-metrics") }}
{{- $isScheduler := eq $component "scheduler" }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.monitoringMetadata" $this | nindent 2 }}
spec:
  clusterIP: None
  # Unready replicas are scraped too: their metrics say why.
  publishNotReadyAddresses: true
  selector: {{- include "berth.selector" (list $ $component) | nindent 4 }}
  ports: [{name: metrics, port: {{ $isScheduler | ternary 10259 (include "berth.metricsPort" $) }}, targetPort: metrics}]
{{- if $monitoring.serviceMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "berth.monitoringMetadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" $this | nindent 6 }}
  endpoints:
    - port: metrics
      {{- if $isScheduler }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # kube-scheduler signs its own certificate at each start.
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "berth.monitoringMetadata" (list . "alerts") | nindent 2 }}
spec:
  groups:
    - name: berth
      rules:
        {{- range $name, $alert := .Files.Get "monitoring/alerts.yaml" | fromYaml }}
        {{- if or $.Values.controller.enabled (not $alert.needsController) }}
        - alert: {{ $name }}
          expr: {{ replace "$namespace" $.Release.Namespace $alert.expr | toJson }}
          for: {{ $alert.for }}
          labels: {severity: {{ $alert.severity }}, namespace: {{ quote $.Release.Namespace }}}
          annotations:
            summary: {{ toJson $alert.summary }}
            runbook_url: {{ print ($monitoring.runbookURL | default "docs/runbook.md") "#" (lower $name) | toJson }}
        {{- end }}
        {{- end }}
{{- end }}
{{- if $monitoring.dashboard }}
{{- $metadata := include "berth.monitoringMetadata" (list . "dashboard") | fromYaml }}
{{- $_ := merge $metadata.labels (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  berth.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
