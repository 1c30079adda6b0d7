apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: second}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
---
apiVersion: v1
kind: Pod
metadata: {name: second}
spec:
  schedulingGates: [{name: berth.sched/placement}]
  containers: [{name: app, image: example.com/app:1}]
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: second}
