# A StatefulSet is restored by making its claims first, each from its own snapshot. The snapshots are on three
# different nodes, and each replica has to go to its own.
name: each replica is restored on its snapshot's node
files: [manifests/three-nodes.yaml, manifests/backups.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: backup-0}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-1}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: backup-1}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-2}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: backup-2}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 3
    podManagementPolicy: Parallel
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec:
        containers: [{name: db, image: example.com/db:1}]
    volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: local
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
provisioner:
  data: {snapshot/backup-0: n3, snapshot/backup-1: n1, snapshot/backup-2: n2}
expect:
- {pod: db-0, node: n3, attempts: 1, by: 5s}
- {pod: db-1, node: n1, attempts: 1, by: 5s}
- {pod: db-2, node: n2, attempts: 1, by: 5s}
