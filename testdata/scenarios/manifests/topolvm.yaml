# Only TopoLVM's record says that a snapshot is on n2.
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {kubernetes.io/hostname: n1, topology.topolvm.io/node: n1}}
  status: &room {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- metadata: {name: n2, labels: {kubernetes.io/hostname: n2, topology.topolvm.io/node: n2}}
  status: *room
- metadata: {name: n3, labels: {kubernetes.io/hostname: n3, topology.topolvm.io/node: n3}}
  status: *room
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: topolvm.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: nightly}
spec: {source: {volumeSnapshotContentName: nightly-content}}
status: {readyToUse: true, boundVolumeSnapshotContentName: nightly-content}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: nightly-content}
spec:
  driver: topolvm.io
  deletionPolicy: Retain
  source: {volumeHandle: gone}
  volumeSnapshotRef: {namespace: default, name: nightly}
status: {readyToUse: true, snapshotHandle: s1}
---
apiVersion: topolvm.io/v1
kind: LogicalVolume
metadata: {name: snapshot-1}
spec: {nodeName: n2}
status: {volumeID: s1}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
