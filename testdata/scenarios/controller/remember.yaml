# A restore after the source volume has been deleted.
name: a snapshot's place outlives its source volume
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/snapshot.yaml, ../manifests/app.yaml]
controller: {}
steps:
- {at: 10s, delete: pvc/source}
- {at: 10s, delete: pv/pv-source}
- at: 1m
  apply:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      storageClassName: local
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
      dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
expect:
- {object: volumesnapshotcontent/nightly-content, annotations: {berth.sched/source-affinity: '*n2*'}, by: 1s}
- {pod: app, node: n2, by: 70s}
- {claim: data, event: {reason: NodeReleased, count: 0}}
---
name: with remembering switched off, the restore starts on the wrong node
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/snapshot.yaml, ../manifests/app.yaml]
controller: {disable: [remember]}
steps:
- {at: 10s, delete: pvc/source}
- {at: 10s, delete: pv/pv-source}
- at: 1m
  apply:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      storageClassName: local
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
      dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
expect:
- {object: volumesnapshotcontent/nightly-content, annotations: {berth.sched/source-affinity: null}, until: 5m}
- {pod: app, pending: true, until: 5m}
