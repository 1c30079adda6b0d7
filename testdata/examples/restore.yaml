# A database is restored from last night's snapshot. The storage is node-local, and the snapshot is on n2.
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers: [{name: db, image: registry.example.com/db:1}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: db-restored}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: db-restored}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: nightly}
spec: {source: {persistentVolumeClaimName: db}}
status: {readyToUse: true, boundVolumeSnapshotContentName: nightly-7f3}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: nightly-7f3}
spec:
  driver: hostpath.csi.k8s.io
  deletionPolicy: Retain
  source: {volumeHandle: vol-41}
  volumeSnapshotRef: {namespace: default, name: nightly}
status: {readyToUse: true, snapshotHandle: snap-58}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-db}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 20Gi}
  csi: {driver: hostpath.csi.k8s.io, volumeHandle: vol-41}
  claimRef: {namespace: default, name: db}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.hostpath.csi/node, operator: In, values: [n2]}]
status: {phase: Released}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: hostpath.csi.k8s.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {topology.hostpath.csi/node: n1}}
  status: &room {allocatable: {cpu: "16", memory: 64Gi, pods: "110"}}
- metadata: {name: n2, labels: {topology.hostpath.csi/node: n2}}
  status: *room
- metadata: {name: n3, labels: {topology.hostpath.csi/node: n3}}
  status: *room
