# A node-local volume can be copied only on the node that holds it. The stock scheduler does not know that:
# with --stock it picks n1, the copy fails there for ever, and selected-node keeps the pod from moving.
name: a clone goes to its source's node
files: [manifests/three-nodes.yaml, manifests/source.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
provisioner:
  data: {pvc/source: n2}
expect:
- {pod: app, node: n2, attempts: 1, by: 5s}
---
# The same holds for a snapshot of that volume.
name: a restore goes to its snapshot's node
files: [manifests/three-nodes.yaml, manifests/source.yaml, manifests/snapshot.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
provisioner:
  data: {snapshot/nightly: n2}
expect:
- {pod: app, node: n2, attempts: 1, by: 5s}
