# The snapshot `nightly` of the claim in source.yaml, ready to use.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: nightly}
spec:
  source: {persistentVolumeClaimName: source}
status: {readyToUse: true, boundVolumeSnapshotContentName: nightly-content}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: nightly-content}
spec:
  driver: hostpath.csi.k8s.io
  deletionPolicy: Delete
  source: {volumeHandle: source-handle}
  volumeSnapshotRef: {namespace: default, name: nightly}
status: {readyToUse: true, snapshotHandle: nightly-handle}
