# A snapshot of each of three replicas. The volumes are gone; each content has its node as a label.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: backup-0}
spec:
  source: {volumeSnapshotContentName: backup-0}
status: {readyToUse: true, boundVolumeSnapshotContentName: backup-0}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: backup-0, labels: {snapshot.storage.kubernetes.io/managed-by: n3}}
spec:
  driver: hostpath.csi.k8s.io
  deletionPolicy: Retain
  source: {snapshotHandle: backup-0-handle}
  volumeSnapshotRef: {namespace: default, name: backup-0}
status: {readyToUse: true, snapshotHandle: backup-0-handle}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: backup-1}
spec:
  source: {volumeSnapshotContentName: backup-1}
status: {readyToUse: true, boundVolumeSnapshotContentName: backup-1}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: backup-1, labels: {snapshot.storage.kubernetes.io/managed-by: n1}}
spec:
  driver: hostpath.csi.k8s.io
  deletionPolicy: Retain
  source: {snapshotHandle: backup-1-handle}
  volumeSnapshotRef: {namespace: default, name: backup-1}
status: {readyToUse: true, snapshotHandle: backup-1-handle}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: backup-2}
spec:
  source: {volumeSnapshotContentName: backup-2}
status: {readyToUse: true, boundVolumeSnapshotContentName: backup-2}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: backup-2, labels: {snapshot.storage.kubernetes.io/managed-by: n2}}
spec:
  driver: hostpath.csi.k8s.io
  deletionPolicy: Retain
  source: {snapshotHandle: backup-2-handle}
  volumeSnapshotRef: {namespace: default, name: backup-2}
status: {readyToUse: true, snapshotHandle: backup-2-handle}
