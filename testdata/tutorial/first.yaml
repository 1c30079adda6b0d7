apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: first}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
---
apiVersion: v1
kind: Pod
metadata: {name: first}
spec:
  containers: [{name: app, image: example.com/app:1}]
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: first}
