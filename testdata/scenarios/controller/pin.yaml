# Pods with nodeName, which no scheduler sees.
name: a pinned pod's claim is provisioned on its node
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeName: n2
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
expect:
- {pod: app, node: n2, by: 10s}
- {claim: data, event: {reason: NodeSelected, message: "n2", count: 1}}
---
name: a pinned pod gets the smallest static volume that fits on its node
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: large}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    capacity: {storage: 5Gi}
    local: {path: /mnt/large}
    nodeAffinity:
      required:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}]
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: small}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    capacity: {storage: 2Gi}
    local: {path: /mnt/small}
    nodeAffinity:
      required:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}]
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: elsewhere}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    local: {path: /mnt/elsewhere}
    nodeAffinity:
      required:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]}]
controller: {}
expect:
- {claim: data, volume: small, by: 10s}
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
- {claim: data, event: {reason: VolumeReserved, count: 1}}
---
name: a claim that is handed back is pinned again after a growing backoff
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {times: 2, outcome: hand-back}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, from: 2s, until: 30s}
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, from: 34s, until: 91s}
- {pod: app, node: n1, by: 100s}
- {claim: data, event: {reason: NodeSelected, count: 3}}
