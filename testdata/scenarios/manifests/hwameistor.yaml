# HwameiStor's volumes have no node affinity, but its record says that a snapshot is on n2.
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {kubernetes.io/hostname: n1, topology.lvm.hwameistor.io/node: n1}}
  status: &room {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- metadata: {name: n2, labels: {kubernetes.io/hostname: n2, topology.lvm.hwameistor.io/node: n2}}
  status: *room
- metadata: {name: n3, labels: {kubernetes.io/hostname: n3, topology.lvm.hwameistor.io/node: n3}}
  status: *room
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: lvm.hwameistor.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-source}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: lvm.hwameistor.io, volumeHandle: pv-source}
  claimRef: {namespace: default, name: source}
status: {phase: Bound}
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
  driver: lvm.hwameistor.io
  deletionPolicy: Retain
  source: {volumeHandle: pv-source}
  volumeSnapshotRef: {namespace: default, name: nightly}
status: {readyToUse: true, snapshotHandle: s1}
---
apiVersion: hwameistor.io/v1alpha1
kind: LocalVolumeSnapshot
metadata: {name: s1}
spec: {accessibility: {nodes: [n2]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
