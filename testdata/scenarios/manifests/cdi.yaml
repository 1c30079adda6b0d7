# CDI clones a claim on n2 by snapshot.
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {kubernetes.io/hostname: n1, openebs.io/nodeid: n1}}
  status: &room {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
- metadata: {name: n2, labels: {kubernetes.io/hostname: n2, openebs.io/nodeid: n2}}
  status: *room
- metadata: {name: n3, labels: {kubernetes.io/hostname: n3, openebs.io/nodeid: n3}}
  status: *room
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: zfs.csi.openebs.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-source}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: zfs.csi.openebs.io, volumeHandle: pv-source}
  claimRef: {namespace: default, name: source}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: openebs.io/nodeid, operator: In, values: [n2]}]}]
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: source, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: pv-source}
status: {phase: Bound}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: zfs}
driver: zfs.csi.openebs.io
deletionPolicy: Delete
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: StorageProfile
metadata: {name: local}
status: {cloneStrategy: snapshot}
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: VolumeCloneSource
metadata: {name: clone}
spec: {source: {kind: PersistentVolumeClaim, name: source}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: cdi.kubevirt.io, kind: VolumeCloneSource, name: clone}
