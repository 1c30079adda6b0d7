# Pinned pods whose claims the controller leaves alone.
name: a finished pod is not pinned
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
  status: {phase: Succeeded}
controller: {}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
---
name: the class rules the pinned node out
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: only-n2}
  provisioner: hostpath.csi.k8s.io
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: topology.hostpath.csi/node, values: [n2]}]}]
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: only-n2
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
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
- {pod: app, event: {reason: PinRefused, message: "allowedTopologies"}}
---
name: no static volume is on the pinned node
files: [../manifests/three-nodes.yaml]
objects:
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: static}
  provisioner: kubernetes.io/no-provisioner
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: static
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: elsewhere}
  spec:
    storageClassName: static
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    local: {path: /mnt/elsewhere}
    nodeAffinity:
      required:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]}]
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
- {claim: data, bound: false}
- {pod: app, event: {reason: PinRefused, message: "no Available volume"}}
---
name: the source rules the pinned node out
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
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
- {pod: app, event: {reason: PinRefused, message: "cannot reach its source"}}
---
name: a pin waits for its source
files: [../manifests/three-nodes.yaml]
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
    nodeName: n1
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
- {pod: app, event: {reason: PinRefused, message: "source"}}
---
name: two pinned pods disagree until one is deleted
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
  kind: Pod
  metadata: {name: other}
  spec:
    nodeName: n2
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
steps:
- {at: 1m, delete: pod/other}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 59s}
- {pod: app, event: {reason: PinRefused, message: "different nodes"}}
- {pod: other, event: {reason: PinRefused, message: "different nodes"}, by: 10s}
- {pod: app, node: n1, by: 70s}
---
name: a selected node is never rewritten to the pinned one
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
    nodeName: n2
    containers: [{name: main, image: example.com/app}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
controller: {}
provisioner:
  faults:
  - {outcome: hang}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, until: 30m}
- {pod: app, event: {reason: PinRefused, message: "already selected"}}
---
name: pinning can be switched off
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
controller: {disable: [pin]}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 10m}
