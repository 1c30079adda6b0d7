# VolSync restores its latest image, which is on n2.
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {kubernetes.io/hostname: n1, topology.hostpath.csi/node: n1}}
  status: &room {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- metadata: {name: n2, labels: {kubernetes.io/hostname: n2, topology.hostpath.csi/node: n2}}
  status: *room
- metadata: {name: n3, labels: {kubernetes.io/hostname: n3, topology.hostpath.csi/node: n3}}
  status: *room
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: hostpath.csi.k8s.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-source}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: hostpath.csi.k8s.io, volumeHandle: pv-source}
  claimRef: {namespace: default, name: source}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: topology.hostpath.csi/node, operator: In, values: [n2]}]}]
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
  driver: hostpath.csi.k8s.io
  deletionPolicy: Retain
  source: {volumeHandle: pv-source}
  volumeSnapshotRef: {namespace: default, name: nightly}
status: {readyToUse: true, snapshotHandle: s1}
---
apiVersion: volsync.backube/v1alpha1
kind: ReplicationDestination
metadata: {name: backup}
status:
  latestImage: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: volsync.backube, kind: ReplicationDestination, name: backup}
