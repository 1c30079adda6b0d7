{{/* The number of the cluster's minor version, such as 36 for v1.36.2-eks-abc. */}}
{{- define "berth.clusterMinor" -}}
{{ index (.Values.kubernetesVersion | default .Capabilities.KubeVersion.Version | regexFind "[0-9]+[.][0-9]+" | splitList ".") 1 }}
{{- end }}

{{/* The scheduler for this cluster, as YAML with its command and the permissions that it adds to the oldest one's. */}}
{{- define "berth.schedulerBuild" -}}
{{- $table := .Files.Get "kubernetes.yaml" | fromYaml }}
{{- $minors := keys $table | sortAlpha }}
{{- $cluster := include "berth.clusterMinor" . | int }}
{{- $chosen := "" }}
{{- range list (sub $cluster 1) $cluster }}
{{- if hasKey $table (print "1." .) }}{{ $chosen = print "1." . }}{{ end }}
{{- end }}
{{- if not $chosen }}
{{- fail (printf "berth-scheduler is built for Kubernetes %s to %s, and must not be newer than the API server, nor over one minor version older. This cluster is taken for 1.%d; kubernetesVersion overrides that. The gate needs no scheduler: set scheduler.enabled=false and gate.enabled=true, with routing.enabled=false and no schedulerName in your pods" (first $minors) (last $minors) $cluster) }}
{{- end }}
{{- $permissions := list }}
{{- range $minor, $added := $table }}
{{- if le $minor $chosen }}{{ $permissions = concat $permissions $added }}{{ end }}
{{- end }}
{{- /* Every release's image has the oldest build under this name. */}}
command: berth-scheduler{{ if ne $chosen (first $minors) }}-{{ $chosen }}{{ end }}
permissions: {{ toJson $permissions }}
{{- end }}
