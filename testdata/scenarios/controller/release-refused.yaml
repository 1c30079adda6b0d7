# Claims that keep their node.
name: a node that exists is kept if no attempt was reported
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
controller: {}
provisioner:
  faults:
  - {outcome: ignore}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
- {claim: data, event: {reason: ReleaseRefused, message: "no attempt"}}
---
name: a node that exists is kept while an attempt has no result
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
controller: {}
provisioner:
  faults:
  - {outcome: hang}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
- {claim: data, event: {reason: ReleaseRefused, message: "Keep selected-node"}}
---
name: a node that exists is kept after a timeout
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
controller: {}
provisioner:
  faults:
  - {outcome: fail, code: DeadlineExceeded}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
- {claim: data, event: {reason: ReleaseRefused, message: "may have left it running"}}
---
name: a node that is gone is kept while attempts go on timing out
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {outcome: fail, code: DeadlineExceeded}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
- {claim: data, event: {reason: ReleaseRefused, message: "it is gone, but attempts go on"}, by: 2m}
---
name: a failing node is kept if no other is feasible
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeSelector: {kubernetes.io/hostname: n1}
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {outcome: fail, code: Internal}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
---
name: a failing node is kept while the source is missing
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
controller: {}
provisioner:
  faults:
  - {outcome: fail, code: NotFound}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
---
name: a pod of a scheduler that is not named keeps a node that exists
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
controller: {schedulerNames: [berth]}
steps:
- {at: 20m, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 20m}
- {claim: data, event: {reason: NodeReleased, message: "gone", count: 1}}
---
name: a node is kept once a volume names the claim
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: made}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Mi}
    local: {path: /mnt/made}
    claimRef: {namespace: default, name: data}
    nodeAffinity:
      required:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}]
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
---
name: a node is kept while a populator's helper claim exists
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, uid: abc, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: prime-abc}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
- {at: 1201s, delete: pvc/prime-abc}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 20m}
- {pod: app, node: n2, by: 21m}
---
name: a node is kept while CDI's helper claim exists
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, uid: abc, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: tmp-pvc-abc}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
---
name: a node is kept while a pod on it uses the claim
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
---
name: releases can be switched off
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {disable: [release]}
provisioner:
  faults:
  - {node: n1, outcome: ignore}
steps:
- {at: 10s, delete: node/n1}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
