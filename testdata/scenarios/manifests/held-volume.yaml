# The pod db has the claim data on n3. Any node could attach its volume, but only one at a time.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: network.example.com}
spec: {attachRequired: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-data}
spec:
  accessModes: [ReadWriteOnce]
  csi: {driver: network.example.com, volumeHandle: data}
  claimRef: {namespace: default, name: data}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {accessModes: [ReadWriteOnce], volumeName: pv-data}
status: {phase: Bound}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  nodeName: n3
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
