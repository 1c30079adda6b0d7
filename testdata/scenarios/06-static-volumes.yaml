# Only an Available volume is matched. The change of its phase wakes the pod.
name: a volume is ignored until it is Available
files: [manifests/three-nodes.yaml, manifests/disks.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: disks
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk-a}
  spec:
    storageClassName: disks
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    local: {path: /mnt/disk-a}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n3]}]
  status: {phase: Pending}
steps:
- {at: 30s, patch: pv/disk-a, with: {status: {phase: Available}}}
expect:
- {pod: app, pending: didn't find available persistent volumes, until: 29s}
- {claim: data, volume: disk-a, by: 31s}
- {pod: app, node: n3, attempts: 2, by: 31s}
---
# A claim that names its volume is the volume controller's to bind, even if its class waits for a consumer.
name: a prebound claim waits as an immediate one
files: [manifests/three-nodes.yaml, manifests/disks.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: disks
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    volumeName: disk-a
steps:
- at: 20s
  apply:
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: disk-a}
    spec:
      storageClassName: disks
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      local: {path: /mnt/disk-a}
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]
expect:
- {pod: app, pending: unbound immediate PersistentVolumeClaims, until: 19s}
- {pod: app, node: n2, by: 21s}
---
# The first pod reserves the only volume, so the second waits for another.
name: two pods never get one volume
files: [manifests/three-nodes.yaml, manifests/disks.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: disks
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: rival}
  spec:
    storageClassName: disks
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: rival}
  spec:
    containers: [{name: app, image: example.com/app:1}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: rival}}]
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk-a}
  spec:
    storageClassName: disks
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    local: {path: /mnt/disk-a}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]
steps:
- at: 1m
  apply:
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: disk-b}
    spec:
      storageClassName: disks
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      local: {path: /mnt/disk-b}
      nodeAffinity:
        required:
          nodeSelectorTerms:
          - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n3]}]
expect:
- {claim: data, volume: disk-a, from: 1s}
- {claim: rival, bound: false, until: 59s}
- {claim: rival, volume: disk-b, by: 1m1s}
- {pod: app, node: n2}
- {pod: rival, node: n3}
