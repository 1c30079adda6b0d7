{{- $guest := .Values.guest -}}
{{- if and $guest.sha256 (not $guest.url) }}
{{- fail "guest.sha256 needs guest.url" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" (list . "config") | nindent 2 }}
data:
  guest.yaml: {{ include "berth.guestConfig" . | toJson }}
  {{- with $guest.ca }}
  ca.crt: {{ toJson . }}
  {{- end }}
  {{- if .Values.scheduler.enabled }}
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    enableProfiling: false
    enableContentionProfiling: false
    {{- with .Values.scheduler.percentageOfNodesToScore }}
    percentageOfNodesToScore: {{ int . }}
    {{- end }}
    leaderElection:
      leaderElect: true
      resourceNamespace: {{ quote .Release.Namespace }}
      resourceName: {{ include "berth.name" (list . "scheduler") }}
    profiles:
      - schedulerName: {{ quote .Values.schedulerName }}
        plugins:
          multiPoint:
            enabled: [{name: Berth, weight: {{ int .Values.scheduler.weight }}}]
          # Puts Berth's sentence before the other plugins' in a waiting pod's message.
          postFilter:
            enabled: [{name: Berth}]
        pluginConfig:
          - name: Berth
            args:
              guestURL: {{ toJson $guest.url }}
              guestSHA256: {{ toJson $guest.sha256 }}
              guestConfig: {{ include "berth.guestConfig" . | toJson }}
              guestPlainHTTP: {{ $guest.plainHTTP }}
              {{- if $guest.ca }}
              guestCAFile: /etc/berth/ca.crt
              {{- end }}
              guestCacheDir: {{ include "berth.cacheDir" . }}
              guestReloadInterval: {{ .Values.scheduler.reloadInterval }}
              failurePolicy: {{ .Values.scheduler.failurePolicy }}
  {{- end }}
