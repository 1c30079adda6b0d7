# One object of each kind, as a server would return it, for scripts/generate-dump to stamp out.
# @I@ stands for an object's number, and @N@ for its node's.

def time: "2026-01-05T09:30:00Z";
def zone: "topology.kubernetes.io/zone";
def driver: "topolvm.io";
def digest: "sha256:" + "9f86d081884c7d65" * 4;
def object($api; $kind; $name; $metadata):
  {apiVersion: $api, kind: $kind,
   metadata: ({name: $name, creationTimestamp: time, resourceVersion: "48@I@", uid: "7c9e6679-7425-40de-\($name)"} + $metadata)};
def reference($api; $kind; $name):
  {apiVersion: $api, kind: $kind, name: $name, namespace: "shop", uid: "7c9e6679-7425-40de-\($name)"};
def room: {cpu: "64", "ephemeral-storage": "104845292Ki", "hugepages-2Mi": "0", memory: "263921564Ki", pods: "110"};

def node:
  object("v1"; "Node"; "node-@I@"; {
    labels: {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": "node-@I@",
      "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "node.kubernetes.io/instance-type": "large",
      (zone): "west-a", "topology.kubernetes.io/region": "west", "topology.topolvm.io/node": "node-@I@"},
    annotations: {"csi.volume.kubernetes.io/nodeid": ({(driver): "node-@I@"} | tojson), "node.alpha.kubernetes.io/ttl": "0",
      "volumes.kubernetes.io/controller-managed-attach-detach": "true", "capacity.topolvm.io/ssd": "1099511627776"}})
  + {spec: {podCIDR: "10.64.0.0/24", podCIDRs: ["10.64.0.0/24"], providerID: "example://west-a/node-@I@"},
     status: {capacity: room, allocatable: room, daemonEndpoints: {kubeletEndpoint: {Port: 10250}},
       addresses: [{type: "InternalIP", address: "10.0.0.1"}, {type: "Hostname", address: "node-@I@"}],
       conditions: [("MemoryPressure", "DiskPressure", "PIDPressure", "Ready") as $type
         | {type: $type, status: (if $type == "Ready" then "True" else "False" end), reason: "Kubelet\($type)",
            message: "kubelet is posting its status", lastHeartbeatTime: time, lastTransitionTime: time}],
       images: [range(25) | {names: ["example.com/app-\(.)@\(digest)", "example.com/app-\(.):v1.4.2"], sizeBytes: 73400320}],
       nodeInfo: {architecture: "amd64", bootID: "boot-@I@", containerRuntimeVersion: "containerd://2.1.4",
         kernelVersion: "6.8.0-60-generic", kubeProxyVersion: "", kubeletVersion: "v1.34.3", machineID: "machine-@I@",
         operatingSystem: "linux", osImage: "Ubuntu 24.04.2 LTS", systemUUID: "system-@I@"}}};

def container($name):
  {name: $name, image: "example.com/\($name):v1.4.2", imagePullPolicy: "IfNotPresent",
   env: [{name: "LOG_LEVEL", value: "info"},
     {name: "POD_NAME", valueFrom: {fieldRef: {apiVersion: "v1", fieldPath: "metadata.name"}}}],
   ports: [{name: $name, containerPort: 8080, protocol: "TCP"}],
   readinessProbe: {httpGet: {path: "/ready", port: 8080, scheme: "HTTP"}, failureThreshold: 3, periodSeconds: 10,
     successThreshold: 1, timeoutSeconds: 1},
   resources: {requests: {cpu: "100m", memory: "128Mi"}, limits: {memory: "512Mi"}},
   terminationMessagePath: "/dev/termination-log", terminationMessagePolicy: "File",
   volumeMounts: [{name: "kube-api-access", mountPath: "/var/run/secrets/kubernetes.io/serviceaccount", readOnly: true}]};

def pod:
  object("v1"; "Pod"; "web-@I@"; {namespace: "shop", generateName: "web-",
    labels: {"app.kubernetes.io/name": "web", "app.kubernetes.io/part-of": "shop", "pod-template-hash": "5d4f8c7b9"},
    annotations: {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
    ownerReferences: [reference("apps/v1"; "ReplicaSet"; "web-5d4f8c7b9") + {controller: true} | del(.namespace)]})
  + {spec: {nodeName: "node-@N@", containers: [container("app", "proxy")], dnsPolicy: "ClusterFirst", enableServiceLinks: true,
       preemptionPolicy: "PreemptLowerPriority", priority: 0, restartPolicy: "Always", schedulerName: "default-scheduler",
       securityContext: {}, serviceAccount: "web", serviceAccountName: "web", terminationGracePeriodSeconds: 30,
       tolerations: [{key: "node.kubernetes.io/\("not-ready", "unreachable")", operator: "Exists", effect: "NoExecute",
         tolerationSeconds: 300}],
       volumes: [{name: "kube-api-access", projected: {defaultMode: 420, sources: [
         {serviceAccountToken: {expirationSeconds: 3607, path: "token"}},
         {configMap: {name: "kube-root-ca.crt", items: [{key: "ca.crt", path: "ca.crt"}]}}]}}]},
     status: {phase: "Running", qosClass: "Burstable", startTime: time, hostIP: "10.0.0.1", hostIPs: [{ip: "10.0.0.1"}],
       podIP: "10.64.0.7", podIPs: [{ip: "10.64.0.7"}],
       conditions: [{type: ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"),
         status: "True", lastProbeTime: null, lastTransitionTime: time}],
       containerStatuses: [("app", "proxy") | {name: ., containerID: "containerd://\(digest[7:])", ready: true, started: true,
         image: "example.com/\(.):v1.4.2", imageID: "example.com/\(.)@\(digest)", lastState: {}, restartCount: 0,
         state: {running: {startedAt: time}}}]}};

def mounting($claim): .spec.volumes += [{name: "data", persistentVolumeClaim: {claimName: $claim}}];
def storage: {accessModes: ["ReadWriteOnce"], storageClassName: "local", volumeMode: "Filesystem"};

def claim:
  object("v1"; "PersistentVolumeClaim"; "data-@I@"; {namespace: "shop", finalizers: ["kubernetes.io/pvc-protection"],
    annotations: {"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes",
      "volume.kubernetes.io/selected-node": "node-@N@", "volume.kubernetes.io/storage-provisioner": driver}})
  + {spec: (storage + {resources: {requests: {storage: "10Gi"}}, volumeName: "volume-@I@"}),
     status: {phase: "Bound", accessModes: ["ReadWriteOnce"], capacity: {storage: "10Gi"}}};

def volume:
  object("v1"; "PersistentVolume"; "volume-@I@"; {finalizers: ["kubernetes.io/pv-protection"],
    annotations: {"pv.kubernetes.io/provisioned-by": driver}})
  + {spec: (storage + {capacity: {storage: "10Gi"}, persistentVolumeReclaimPolicy: "Delete",
       claimRef: reference("v1"; "PersistentVolumeClaim"; "data-@I@"), csi: {driver: driver, volumeHandle: "handle-@I@"},
       nodeAffinity: {required: {nodeSelectorTerms: [
         {matchExpressions: [{key: "topology.topolvm.io/node", operator: "In", values: ["node-@N@"]}]}]}}}),
     status: {phase: "Bound", lastPhaseTransitionTime: time}};

def snapshots: "snapshot.storage.k8s.io/v1";

def snapshot:
  object(snapshots; "VolumeSnapshot"; "snapshot-@I@"; {namespace: "shop"})
  + {spec: {source: {persistentVolumeClaimName: "data-@I@"}, volumeSnapshotClassName: "local"},
     status: {boundVolumeSnapshotContentName: "content-@I@", creationTime: time, readyToUse: true, restoreSize: "10Gi"}};

def content:
  object(snapshots; "VolumeSnapshotContent"; "content-@I@"; {})
  + {spec: {driver: driver, deletionPolicy: "Delete", source: {volumeHandle: "handle-@I@"},
       volumeSnapshotRef: reference(snapshots; "VolumeSnapshot"; "snapshot-@I@")},
     status: {snapshotHandle: "copy-@I@", readyToUse: true, restoreSize: 10737418240}};

def class:
  object("storage.k8s.io/v1"; "StorageClass"; "local"; {}) + {provisioner: driver, volumeBindingMode: "WaitForFirstConsumer"};

def restoring_claim($name):
  object("v1"; "PersistentVolumeClaim"; $name; {namespace: "shop"})
  + {spec: (storage + {resources: {requests: {storage: "10Gi"}},
       dataSource: {apiGroup: "snapshot.storage.k8s.io", kind: "VolumeSnapshot", name: "snapshot-0"}}),
     status: {phase: "Pending"}};

def pending_pod($name):
  pod + object("v1"; "Pod"; $name; {namespace: "shop"}) + {status: {phase: "Pending"}} | del(.spec.nodeName);

def waiting_pod: pending_pod("waiting-@I@") | mounting("copy-@I@") | mounting("disk-@I@") | .spec.volumes[-1].name = "disk";
def selected_claim: restoring_claim("copy-@I@") | .metadata.annotations["volume.kubernetes.io/selected-node"] = "node-0";
def disk_claim: restoring_claim("disk-@I@") | del(.spec.dataSource) | .spec.storageClassName = "disks";
def disk_class: class + object("storage.k8s.io/v1"; "StorageClass"; "disks"; {}) + {provisioner: "kubernetes.io/no-provisioner"};

def disk:
  volume + object("v1"; "PersistentVolume"; "disk-@I@"; {}) + {status: {phase: "Available"}}
  | del(.spec.claimRef, .spec.csi) | .spec += {storageClassName: "disks", local: {path: "/mnt/disk-@I@"}};

def is_nested: (type == "object" or type == "array") and length > 0;
def scalar: if type == "string" and test("^[A-Za-z/][-\\w./:@]*$") and (test("^(true|false|yes)$"; "i") | not) then . else tojson end;
def item: "- " + .[0], "  " + .[1:][];

# Lines in the layout that kubectl prints.
def yaml:
  if is_nested | not then scalar
  elif type == "array" then .[] | [yaml] | item
  else to_entries | sort_by(.key)[]
    | if .value | is_nested then "\(.key):", (if .value | type == "object" then "  " else "" end) + (.value | yaml)
      else "\(.key): \(.value | scalar)" end
  end;

def json:
  if is_nested | not then tojson
  else (if type == "array" then "[]" else "{}" end) as $brackets
    | if type == "array" then map([json]) else to_entries | sort_by(.key) | map(.key as $key | [.value | json] | .[0] |= "\"\($key)\": \(.)") end
    | $brackets[:1], "    " + ((.[:-1][] | .[-1] += ","), .[-1])[], $brackets[1:]
  end;

{node: node, pod: pod, mountingPod: (pod | mounting("data-@I@")), claim: claim, volume: volume, snapshot: snapshot,
 content: content, class: class, restoringClaim: restoring_claim("restored"),
 pendingPod: (pending_pod("restore") | mounting("restored")), waitingPod: waiting_pod, selectedClaim: selected_claim,
 diskClaim: disk_claim, disk: disk, diskClass: disk_class}
| to_entries[]
| "=\(.key)",
  (.value | if $format == "json" then "        " + json elif $format == "yaml" then [yaml] | item else "---", yaml end)
