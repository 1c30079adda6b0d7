image:
  # Required: no image is published. docs/install.md shows how to build one.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # If set, it is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The API server's version, such as "1.36". Helm asks the cluster; set it where the chart is only rendered.
kubernetesVersion: ""

# What a pod puts in spec.schedulerName. The controller looks after the same pods.
schedulerName: berth

# The guest that both programs run.
guest:
  # An oci://, https:// or file:// URL. Empty means the guest that is built into the image.
  url: ""
  # If set, the component's bytes must have this digest.
  sha256: ""
  # The guest's configuration, as a map or as text.
  config:
  plainHTTP: false
  # A Secret of type kubernetes.io/dockerconfigjson in the release's namespace.
  credentialsSecret: ""
  # PEM certificates to trust when fetching the guest.
  ca: ""
  # What a guest of your own reads beyond Berth's, as in {apiGroups: [example.com], resources: [disks]}.
  extraReads: []

scheduler:
  # Turn it off if berth-scheduler replaces the control plane's own scheduler.
  enabled: true
  # With `enabled: false`, the user who is given the guest's permissions.
  externalUser: system:kube-scheduler
  replicas: 2
  # The weight of the plugin's score.
  weight: 5
  # The share of nodes that must fit before the search stops and they are scored. 0 leaves it to Kubernetes.
  percentageOfNodesToScore: 0
  # When the guest fails, Fail retries the pod and Ignore places it without the guest.
  failurePolicy: Fail
  # How often to look for a new guest behind guest.url. 0s means never.
  reloadInterval: 1m
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}

controller:
  enabled: true
  replicas: 2
  # Log the repairs without making them. The controller then has no right to write.
  dryRun: false
  # Move a misplaced copy to its source where no Berth scheduler will. The gate implies it.
  redirect: false
  # Let the controller label nodes for annotation rules, and mark a node that is needed so that autoscalers keep it.
  # An admission policy denies it any other change to a node.
  patchNodes: true
  # Also mark each node that alone holds a snapshot. Autoscalers then neither remove nor replace that node.
  protectSnapshots: false
  # How long a claim must be stuck before it is repaired.
  grace: 30s
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# Lets the cluster's own scheduler place copies: a webhook gates the pods that need it, and the controller writes
# their constraints into their node affinity. It needs no scheduler of Berth's.
gate:
  enabled: false
  # When the guest fails or the update is refused, Fail keeps the gate and Ignore lifts it and adds no affinity.
  failurePolicy: Fail
  # Private GKE clusters let the API server reach only this port and 443.
  port: 10250
  # Limits the webhook to some namespaces. It never sees kube-system.
  namespaceSelector: {}
  # The pod annotations that a guest of your own reads, besides those that start with berth.sched/.
  extraAnnotationPrefixes: []
  # Take the webhook's certificate from cert-manager. Otherwise the controller makes and renews one.
  certManager: false

# Sends pods that have claims, and name no scheduler, to Berth.
# Before Kubernetes 1.36 the API server must have MutatingAdmissionPolicy switched on.
routing:
  enabled: false
  # Choose namespaces by name, by label or both. With both, a namespace must match both.
  namespaces: []
  namespaceSelector: {}

# See docs/monitoring.md.
monitoring:
  # A Service for each program's metrics.
  services: false
  # Those Services, with a ServiceMonitor each. This and `alerts` need the Prometheus Operator's CRDs.
  serviceMonitors: false
  # A PrometheusRule.
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all of these, as in {release: prometheus}.
  labels: {}
  # Where you keep docs/monitoring.md. Each alert links to its section; by default, to that path.
  runbookURL: ""

# The rest applies to the pods of both programs.

# The volume for downloads and compiled code, as in {persistentVolumeClaim: {claimName: berth-cache}}.
# The default is an emptyDir, which outlives a container but not its pod.
cacheVolume: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# The default prefers to keep replicas on different nodes.
affinity: {}
