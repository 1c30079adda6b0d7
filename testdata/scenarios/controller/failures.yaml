# Failures other than a plain error of the driver's.
name: a node that the provisioner cannot use is released and rejected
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
  - {node: n1, outcome: fail, message: "error generating accessibility requirements: no topology key found"}
expect:
- {claim: data, event: {reason: NodeReleased, message: "n1 stays rejected", count: 1}}
- {pod: app, node: n2, by: 40s}
---
name: full storage without topology keeps the node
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
  topologyKey: ""
  faults:
  - {outcome: fail, code: ResourceExhausted, until: 2m}
expect:
- {claim: data, event: {reason: ReleaseRefused, message: "Make room"}, by: 1m}
- {claim: data, event: {reason: NodeRejected, count: 0}}
- {pod: app, node: n1}
---
name: after InvalidArgument even an update of the claim starts no attempt
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
provisioner:
  version: 6
  faults:
  - {outcome: fail, code: InvalidArgument, times: 1}
steps:
- {at: 10s, patch: pvc/data, with: {metadata: {labels: {touched: "yes"}}}}
expect:
- {claim: data, bound: false, until: 5m}
- {pod: app, node: n1, by: 6m}
---
name: a restore that has begun outlives its snapshot
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/snapshot.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n2}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
provisioner:
  faults:
  - {outcome: fail, code: DeadlineExceeded, until: 1m}
scheduler: {bindTimeout: 20s}
steps:
- {at: 10s, patch: snapshot/nightly, with: {metadata: {deletionTimestamp: "2030-01-01T00:00:10Z"}}}
expect:
- {pod: app, node: n2, by: 2m}
---
name: a restore that is deleted lets its snapshot go
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/snapshot.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: abandoned, annotations: {volume.kubernetes.io/selected-node: n2}}
  spec: &restore
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
provisioner: {delay: 10s}
steps:
- {at: 5s, delete: pvc/abandoned}
- {at: 6s, patch: snapshot/nightly, with: {metadata: {deletionTimestamp: "2030-01-01T00:00:06Z"}}}
- {at: 7s, apply: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: *restore}}
expect:
- {pod: app, pending: being deleted}
