image:
  # Required: no image is published. docs/install.md shows how to build one.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # If set, it is used in place of the tag. An image that is pushed again under its tag reaches the nodes only this way.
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
  # Turn it off to use the gate alone, or if berth-scheduler replaces the control plane's own scheduler.
  enabled: true
  # With `enabled: false`, the user who runs berth-scheduler and is given the guest's permissions.
  # Empty means system:kube-scheduler if schedulerName is default-scheduler, and otherwise nobody.
  externalUser: ""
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
  # The port for metrics and probes. Unless it is set, it is 8080, or 10261 with gate.hostNetwork.
  metricsPort:
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# Lets the cluster's own scheduler place copies. A webhook gates the pods that need it, and the controller lifts the gate
# once it has settled where their copies go.
gate:
  # Unless it is set, the gate is on if the controller runs and is no dry run.
  enabled:
  # When the guest fails or the update is refused, Fail keeps the gate and Ignore lifts it and adds no affinity.
  failurePolicy: Fail
  # The webhook's port. Unless it is set, it is 10250, which the API server of a private GKE cluster can reach.
  # Where the kubelet may have that port, it is 9443 on EKS, and 10260 with hostNetwork.
  port:
  # Run the controller on its node's network, for a cluster whose API server cannot reach pods.
  hostNetwork: false
  # Limits the webhook to some namespaces. It never sees kube-system.
  namespaceSelector: {}
  # Spare a pod the call to the webhook if it has no claim and none of Berth's annotations.
  # A pod then gets no gate if a later webhook adds its first claim or annotation.
  skipPlainPods: false
  # With skipPlainPods, the pod annotations that a guest of your own reads, besides those that start with berth.sched/.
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

# On OpenShift, Berth's pods ask for no fixed user, and the accounts that lift gates may use SecurityContextConstraints.
openShift:
  # Unless it is set, Helm asks the cluster.
  enabled:
  # The names of the SCCs under which gated pods run. Empty means all.
  securityContextConstraints: []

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
  # Where you keep docs/runbook.md. Each alert links to its section; by default, to that path.
  runbookURL: ""

# The rest applies to the pods of both programs.

# The volume for downloads and compiled code, as in {persistentVolumeClaim: {claimName: berth-cache}}.
# The pods then get an fsGroup, so that they can write to it. By default the cache outlives a container but not its pod:
# it is an emptyDir with guest.url, and is otherwise kept in memory.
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
