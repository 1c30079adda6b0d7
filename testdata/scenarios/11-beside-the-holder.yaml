name: a backup that only reads runs beside the database
files: [manifests/three-nodes.yaml, manifests/held-volume.yaml]
steps:
- at: 10s
  apply:
    apiVersion: v1
    kind: Pod
    metadata: {name: backup}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}]
expect:
- {pod: backup, node: n3, by: 11s}
---
name: behind the gate too
files: [manifests/three-nodes.yaml, manifests/held-volume.yaml]
scheduler: {stock: true}
controller: {gate: true}
steps:
- at: 10s
  apply:
    apiVersion: v1
    kind: Pod
    metadata: {name: backup}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}]
expect:
- {pod: backup, node: n3, by: 11s}
---
name: a pod that writes is not drawn, and waits on its node for the volume
files: [manifests/three-nodes.yaml, manifests/held-volume.yaml]
steps:
- at: 10s
  apply:
    apiVersion: v1
    kind: Pod
    metadata: {name: backup}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- {at: 1m, delete: pod/db}
expect:
- {pod: backup, pending: holds the volume, from: 11s, until: 59s}
- {pod: backup, node: n1, by: 61s}
---
name: the gate stays while the holder's node is drained
files: [manifests/three-nodes.yaml, manifests/held-volume.yaml]
scheduler: {stock: true}
controller: {gate: true}
steps:
- {at: 5s, patch: node/n3, with: {spec: {unschedulable: true}}}
- at: 10s
  apply:
    apiVersion: v1
    kind: Pod
    metadata: {name: backup, annotations: {berth.sched/co-locate: required}}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- {at: 30s, delete: pod/db}
expect:
- {pod: backup, event: {reason: GateHeld, message: "only on node n3"}}
- {pod: backup, node: n1, attempts: 1, by: 31s}
