# The cluster's own scheduler, beside the controller.
name: behind the gate a clone is right the first time
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
expect:
- {pod: app, node: n2, attempts: 1, by: 2s}
- {claim: data, event: {reason: NodeSelected, message: n2, count: 1}}
- {pod: app, event: {reason: GateLifted, message: topology., count: 0}}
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
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true, down: [{until: 10s}]}
expect:
- {claim: data, event: {reason: NodeRedirected, count: 1}}
- {pod: app, node: n2, by: 50s}
---
name: redirect alone moves a clone after its first failure
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {redirect: true}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, at: 20s}
- {pod: app, node: n2, by: 40s}
---
name: after a hand-back the gate chooses again
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
provisioner: {faults: [{claim: data, times: 1, outcome: hand-back}]}
expect:
- {pod: app, pending: "scheduling gates", until: 30s}
- {claim: data, event: {reason: NodeSelected, count: 2}}
- {pod: app, node: n2, attempts: 1, event: {reason: GateLifted, message: topology., count: 0}, by: 40s}
---
name: a slow copy keeps the gate, and worries nobody
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
provisioner: {faults: [{claim: data, until: 40m, outcome: fail, code: DeadlineExceeded}]}
duration: 50m
expect:
- {pod: app, pending: "scheduling gates", until: 40m}
- {pod: app, event: {reason: GateHeld, message: fails, count: 0}}
- {claim: data, event: {reason: ReleaseRefused, count: 0}}
- {pod: app, node: n2, attempts: 1}
---
name: a copy that fails says why on the pod
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
provisioner: {faults: [{claim: data, until: 2m, outcome: fail, code: PermissionDenied}]}
expect:
- {pod: app, event: {reason: GateHeld, message: "fails to be made on n2: failed to provision volume", count: 1}, at: 1m}
- {pod: app, node: n2}
---
name: no node is selected while another gate may change the pod
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml]
scheduler: {stock: true}
controller: {gate: true}
objects:
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    schedulingGates: [{name: kueue.x-k8s.io/admission}]
    containers: [{name: app, image: example.com/app:1}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
steps:
- {at: 1m, patch: pod/app, with: {spec: {schedulingGates: [{name: berth.sched/placement}]}}}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, until: 59s}
- {pod: app, node: n2, event: {reason: GateLifted, message: topology., count: 0}, by: 62s}
---
name: in a full zone the volume is made, and leads the pod to the node that is added
files: [../manifests/zones.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
provisioner: {topologyKey: topology.kubernetes.io/zone}
steps:
- {at: 2m, apply: {apiVersion: v1, kind: Node, metadata: {name: n4, labels: {topology.kubernetes.io/zone: b}}}}
expect:
- {claim: data, bound: true, by: 2s}
- {pod: app, node: n4, event: {reason: GateLifted, message: topology., count: 0}, by: 122s}
---
name: a pod of Berth's scheduler shows its empty zone to autoscalers, and keeps its rule to itself
files: [../manifests/zones.yaml, ../manifests/clone.yaml]
controller: {gate: true, schedulerNames: [berth]}
provisioner: {topologyKey: topology.kubernetes.io/zone}
steps:
- {at: 0s, delete: node/n2}
- {at: 0s, delete: node/n3}
- at: 1s
  apply:
    apiVersion: v1
    kind: Pod
    metadata: {name: app, annotations: {berth.sched/node-annotation-selector: "!draining"}}
    spec:
      schedulerName: berth
      containers: [{name: app, image: example.com/app:1}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- {at: 2m, apply: {apiVersion: v1, kind: Node, metadata: {name: n4, labels: {topology.kubernetes.io/zone: b}}}}
expect:
- pod: app
  annotations:
    gate.berth.sched/added: >-
      {"required":[{"matchExpressions":[{"key":"topology.kubernetes.io/zone","operator":"In","values":["b"]}]}],"version":1}
- {claim: data, event: {reason: ProvisionRefused, count: 0}}
- {pod: app, node: n4, by: 123s}
---
name: redirect into a full zone selects a node that lacks only room
files: [../manifests/zones.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {redirect: true}
provisioner: {topologyKey: topology.kubernetes.io/zone}
steps:
- {at: 2m, apply: {apiVersion: v1, kind: Node, metadata: {name: n4, labels: {topology.kubernetes.io/zone: b}}}}
expect:
- {claim: data, bound: true, by: 40s}
- {pod: app, node: n4, by: 122s}
---
name: provision passes over a node that lacks the driver
files: [../manifests/zones.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
controller: {}
provisioner: {topologyKey: topology.kubernetes.io/zone}
objects:
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: n3}, spec: {drivers: [{name: ebs.csi.aws.com, nodeID: n3}]}}
expect:
- {claim: data, event: {reason: NodeSelected, message: n3, count: 1}, by: 31s}
---
name: a copy that only prefers its source, and keeps failing elsewhere, goes there
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
steps:
- {at: 0s, patch: pvc/data, with: {metadata: {annotations: {berth.sched/source-topology: preferred}}}}
- {at: 0s, patch: node/n2, with: {spec: {unschedulable: true}}}
- {at: 1m, patch: node/n2, with: {spec: {unschedulable: false}}}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: n1}, at: 1m}
- {claim: data, event: {reason: NodeRedirected, message: "berth.sched/source-topology=required would have avoided", count: 1}}
- {pod: app, node: n2, by: 3m}
