# Nodes that hand a claim back.
name: a claim that is handed back moves on to a node with room
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: hand-back}
  - {node: n2, outcome: hand-back}
expect:
- {pod: app, node: n3, by: 20s}
- {claim: data, event: {reason: NodeRejected, count: 2}}
- {claim: data, annotations: {berth.sched/rejected-nodes: null}}
---
name: with rejections switched off, the same node is chosen again and again
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {disable: [reject]}
provisioner:
  faults:
  - {node: n1, outcome: hand-back}
expect:
- {pod: app, pending: true, until: 5m}
- {claim: data, annotations: {berth.sched/rejected-nodes: null}, until: 5m}
---
name: a pod with one possible node is retried there, not starved
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeSelector: {kubernetes.io/hostname: n1}
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {times: 3, outcome: hand-back}
expect:
- {claim: data, annotations: {berth.sched/rejected-nodes: '*n1*'}, from: 2s, until: 30s}
- {pod: app, node: n1, by: 4m}
- {claim: data, event: {reason: NodeRejected, message: "for 2m", count: 1}}
---
name: a rejection clears when the class changes
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeSelector: {kubernetes.io/hostname: n1}
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {times: 1, outcome: hand-back}
steps:
- {at: 10s, patch: storageclass/local, with: {metadata: {annotations: {example.com/fixed: "yes"}}}}
expect:
- {pod: app, pending: true, until: 9s}
- {pod: app, node: n1, by: 15s}
- {claim: data, event: {reason: RejectionLifted, message: "StorageClass changed"}}
---
name: a rejection clears when the node's capacity changes
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeSelector: {kubernetes.io/hostname: n1}
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {times: 1, outcome: hand-back}
steps:
- at: 10s
  apply:
    apiVersion: storage.k8s.io/v1
    kind: CSIStorageCapacity
    metadata: {name: n1}
    storageClassName: local
    nodeTopology: {matchLabels: {topology.hostpath.csi/node: n1}}
    capacity: 100Gi
expect:
- {pod: app, pending: true, until: 9s}
- {pod: app, node: n1, by: 15s}
- {claim: data, event: {reason: RejectionLifted, message: "capacity changed"}}
---
name: a hand-back during downtime is learnt from its Event
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {down: [{from: 0s, until: 1m}]}
provisioner:
  faults:
  - {times: 1, outcome: hand-back}
expect:
- {claim: data, annotations: {berth.sched/rejected-nodes: '*n1*'}, from: 61s, until: 89s}
- {pod: app, node: n1, by: 95s}
