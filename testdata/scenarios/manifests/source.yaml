# The claim `source`, whose data is on n2.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: source
  annotations: {pv.kubernetes.io/bind-completed: "yes"}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  volumeName: pv-source
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-source}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: hostpath.csi.k8s.io, volumeHandle: source-handle}
  claimRef: {namespace: default, name: source}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.hostpath.csi/node, operator: In, values: [n2]}]
status: {phase: Bound}
