# The snapshot is on the primary's node, which the replica must avoid. It runs as soon as the primary has gone.
name: a replica waits for its primary to leave the source's node
files: [manifests/three-nodes.yaml, manifests/source.yaml, manifests/snapshot.yaml]
objects:
- {apiVersion: v1, kind: Pod, metadata: {name: primary, labels: {app: db}}, spec: {nodeName: n2}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
- apiVersion: v1
  kind: Pod
  metadata: {name: replica, labels: {app: db}}
  spec:
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}
steps:
- {at: 1m, delete: pod/primary}
expect:
- {pod: replica, pending: anti-affinity, attempts: 1, until: 59s}
- {pod: replica, node: n2, by: 65s}
---
# Each pod is chosen a node while the others still wait for their volumes.
name: pods that are being bound count for host ports
files: [manifests/three-nodes.yaml, manifests/source.yaml]
provisioner: {delay: 10s}
objects:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: web}
  spec:
    replicas: 4
    template: {spec: {containers: [{name: web, ports: [{containerPort: 80, hostPort: 80}]}]}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: local}}]
steps:
- {at: 1m, delete: pod/web-1}
expect:
- {pod: web-3, pending: free ports, attempts: 1, from: 1s, until: 59s}
- {pod: web-3, node: n2, by: 75s}
---
name: a spread pod wakes when another domain fills up
objects:
- {apiVersion: v1, kind: Node, metadata: {name: n1}}
- {apiVersion: v1, kind: Node, metadata: {name: n2}, spec: {taints: [{key: reserved, effect: NoSchedule}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: first, labels: {app: db}}, spec: {nodeName: n1}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app, labels: {app: db}}
  spec:
    topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: db}}}
steps:
- {at: 30s, apply: {apiVersion: v1, kind: Pod, metadata: {name: unrelated}, spec: {nodeName: n2}}}
- {at: 1m, apply: {apiVersion: v1, kind: Pod, metadata: {name: second, labels: {app: db}}, spec: {nodeName: n2}}}
expect:
- {pod: app, pending: topology spread, attempts: 1, until: 59s}
- {pod: app, node: n1, by: 61s}
---
name: a ReadWriteOncePod claim, and a node's last volume slot, pass to the next pod
files: [manifests/three-nodes.yaml, manifests/source.yaml]
objects:
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: n2}
  spec: {drivers: [{name: hostpath.csi.k8s.io, allocatable: {count: 1}}]}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own}, spec: {storageClassName: local, accessModes: [ReadWriteOncePod]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: a}
  spec: &own {nodeSelector: {kubernetes.io/hostname: n2}, volumes: [{name: v, persistentVolumeClaim: {claimName: own}}]}
- {apiVersion: v1, kind: Pod, metadata: {name: b}, spec: *own}
- {apiVersion: v1, kind: Pod, metadata: {name: c}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: source}}]}}
steps:
- {at: 1m, delete: pod/a}
- {at: 2m, delete: pod/b}
expect:
- {pod: b, pending: ReadWriteOncePod, until: 59s}
- {pod: b, node: n2, by: 61s}
- {pod: c, pending: max volume count, until: 119s}
- {pod: c, node: n2, by: 121s}
