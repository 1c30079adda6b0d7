# Each case in docs/recovery.md in which a node is released.
name: a node that is gone, with no attempt, is released after the grace
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 39s}
- {pod: app, node: n2, by: 50s}
- {claim: data, event: {reason: NodeReleased, message: "gone", count: 1}}
---
name: a node that is gone, after a final error, is released after the grace
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {grace: 2m}
provisioner:
  faults:
  - {node: n1, outcome: fail, code: Internal, times: 1}
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 129s}
- {pod: app, node: n2, by: 140s}
- {claim: data, event: {reason: NodeReleased, message: "Internal", count: 1}}
---
name: a node that went during an attempt is released after 10 minutes
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: hang}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 599s}
- {pod: app, node: n2, by: 11m}
- {claim: data, event: {reason: NodeReleased, message: "left a disk", count: 1}}
---
name: a node that cannot reach the source is released after the grace
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
controller: {}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 29s}
- {pod: app, node: n2, by: 1m}
- {claim: data, event: {reason: NodeReleased, message: "cannot reach the source", count: 1}}
---
name: a node that fails for 10 minutes is released and rejected
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: fail, code: Internal}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 599s}
- {claim: data, annotations: {berth.sched/rejected-nodes: '*n1*'}, by: 11m}
- {pod: app, node: n2, by: 11m}
---
name: two nodes that fail do not take turns
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: fail, code: Internal}
  - {node: n2, outcome: fail, code: Internal}
expect:
- {pod: app, node: n3, by: 22m}
- {claim: data, event: {reason: NodeReleased, count: 2}}
- {claim: data, event: {reason: ReleaseRefused, count: 0}}
---
name: a pinned pod's claim is released from a node that is gone, and then pinned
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
    nodeName: n2
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 39s}
- {pod: app, node: n2, by: 50s}
- {claim: data, event: {reason: NodeReleased, count: 1}}
---
name: a restart of the controller starts the grace again
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: gone}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {down: [{from: 20s, until: 25s}]}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: gone}, until: 54s}
- {pod: app, node: n1, by: 1m}
