# The nodes n1 in the zone a, and n2 and n3 in b, which are full. The claim `source` is in b.
apiVersion: v1
kind: NodeList
items:
- metadata: {name: n1, labels: {topology.kubernetes.io/zone: a}}
- metadata: {name: n2, labels: {topology.kubernetes.io/zone: b}}
  status: &full {allocatable: {cpu: "8", memory: 32Gi, pods: "0"}}
- metadata: {name: n3, labels: {topology.kubernetes.io/zone: b}}
  status: *full
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: source, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: pv-source}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-source}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: ebs.csi.aws.com, volumeHandle: source-handle}
  claimRef: {namespace: default, name: source}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}]
status: {phase: Bound}
