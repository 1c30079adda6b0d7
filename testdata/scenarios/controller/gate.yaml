# The cluster's own scheduler, beside the controller.
name: behind the gate a clone is right the first time
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
expect:
- {pod: app, node: n2, attempts: 1, by: 2s}
- {pod: app, event: {reason: GateLifted, message: "=n2", count: 1}}
---
name: the gate holds a pod until its claim is there
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
steps:
- at: 1m
  apply:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      storageClassName: local
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
      dataSource: {kind: PersistentVolumeClaim, name: source}
expect:
- {pod: app, pending: "scheduling gates", until: 59s}
- {pod: app, event: {reason: GateHeld, message: "claim data is missing", count: 1}}
- {pod: app, node: n2, attempts: 1, by: 62s}
---
name: the gate holds a pod until a node has its annotation
files: [../manifests/three-nodes.yaml]
scheduler: {stock: true}
controller: {gate: true}
objects:
- apiVersion: v1
  kind: Pod
  metadata: {name: app, annotations: {berth.sched/node-annotation-selector: tier=gold}}
  spec: {containers: [{name: app, image: example.com/app:1}]}
steps:
- {at: 10s, patch: node/n3, with: {metadata: {annotations: {tier: gold}}}}
expect:
- {pod: app, node: n3, attempts: 1, by: 11s}
---
name: a pod that the webhook missed is left to redirect
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true, down: [{until: 10s}]}
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
expect:
- {claim: data, event: {reason: NodeRedirected, count: 1}}
- {pod: app, node: n2, by: 50s}
---
name: redirect alone moves a clone after its first failure
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {redirect: true}
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, at: 20s}
- {pod: app, node: n2, by: 40s}
