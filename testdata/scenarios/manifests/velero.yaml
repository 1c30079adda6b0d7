# Velero's data mover has only the handle of a snapshot on n2.
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {kubernetes.io/hostname: n1, openebs.io/nodename: n1}}
  status: &room {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- metadata: {name: n2, labels: {kubernetes.io/hostname: n2, openebs.io/nodename: n2}}
  status: *room
- metadata: {name: n3, labels: {kubernetes.io/hostname: n3, openebs.io/nodename: n3}}
  status: *room
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: local.csi.openebs.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-source}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: local.csi.openebs.io, volumeHandle: pv-source}
  claimRef: {namespace: default, name: source}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: openebs.io/nodename, operator: In, values: [n2]}]}]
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
  driver: local.csi.openebs.io
  deletionPolicy: Retain
  source: {snapshotHandle: pv-source@s1}
  volumeSnapshotRef: {namespace: default, name: nightly}
status: {readyToUse: true, snapshotHandle: pv-source@s1}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
