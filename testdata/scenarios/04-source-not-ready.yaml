# The pod waits, with no node chosen, until its snapshot is ready. That change wakes it.
name: a snapshot turns ready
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
steps:
- {at: 0s, patch: snapshot/nightly, with: {status: {readyToUse: false}}}
- {at: 40s, patch: snapshot/nightly, with: {status: {readyToUse: true}}}
expect:
- {pod: app, pending: nightly, until: 39s}
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 39s}
- {pod: app, node: n2, attempts: 2, by: 42s}
---
# The source is unbound until another pod uses it. The stock plugins watch only a pod's own claims.
name: a clone's source gets bound
files: [manifests/three-nodes.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: seed}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: seed}
steps:
- at: 20s
  apply:
    apiVersion: v1
    kind: Pod
    metadata: {name: seeder}
    spec:
      nodeSelector: {kubernetes.io/hostname: n3}
      containers: [{name: app, image: example.com/app:1}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: seed}}]
expect:
- {pod: app, pending: seed, until: 20s}
- {pod: app, node: n3, by: 25s}
---
# The second clone waits for the first, and follows it to the node of the original.
name: a clone of a clone
files: [manifests/three-nodes.yaml, manifests/source.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: middle}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
- apiVersion: v1
  kind: Pod
  metadata: {name: first}
  spec:
    containers: [{name: app, image: example.com/app:1}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: middle}}]
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: middle}
provisioner:
  delay: 10s
  data: {pvc/source: n2}
expect:
- {pod: app, pending: middle, until: 10s}
- {pod: first, node: n2, by: 11s}
- {pod: app, node: n2, by: 21s}
