name: the only node for a waiting copy is marked until the copy is made
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
steps:
- {at: 0s, patch: node/n2, with: {spec: {unschedulable: true}}}
- {at: 1m, patch: node/n2, with: {spec: {unschedulable: false}}}
expect:
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true", karpenter.sh/do-not-disrupt: "true"}, from: 5s, until: 1m}
- {object: node/n2, event: {reason: NodeProtected, message: "the claim default/data", count: 1}}
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null, karpenter.sh/do-not-disrupt: null, berth.sched/protected: null}, from: 65s}
- {object: node/n1, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null, karpenter.sh/do-not-disrupt: null, berth.sched/protected: null}, from: 0s}
---
name: a copy that is made at once, or that no pod waits for, marks nothing
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {gate: true}
steps:
- at: 0s
  apply:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: unused}
    spec:
      storageClassName: local
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
      dataSource: {kind: PersistentVolumeClaim, name: source}
expect:
- {object: node/n2, event: {reason: NodeProtected, count: 0}}
---
name: someone else's mark stays, and Berth's own go after a crash
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
controller: {down: [{from: 30s, until: 2m}]}
steps:
- {at: 0s, patch: node/n2, with: {spec: {unschedulable: true}}}
- {at: 0s, patch: node/n2, with: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}}
- {at: 1m, delete: pod/app}
expect:
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true", karpenter.sh/do-not-disrupt: "true"}, from: 5s, until: 119s}
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null, karpenter.sh/do-not-disrupt: "true", berth.sched/protected: null}, from: 121s}
---
name: the only node that meets a running pod's rule is marked until there is a second
files: [../manifests/three-nodes.yaml, ../manifests/wants-gold.yaml]
controller: {}
steps:
- {at: 0s, patch: node/n1, with: {metadata: {annotations: {example.com/tier: gold}}}}
- {at: 1m, patch: node/n3, with: {metadata: {annotations: {example.com/tier: gold}}}}
expect:
- {pod: app, node: n1, by: 1s}
- {object: node/n1, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true", karpenter.sh/do-not-disrupt: "true"}, from: 2s, until: 59s}
- {object: node/n1, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null, karpenter.sh/do-not-disrupt: null, berth.sched/protected: null}, from: 62s}
---
name: a node that alone holds a snapshot is marked on request
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/snapshot.yaml]
controller: {protectSnapshots: true}
steps:
- {at: 1m, delete: snapshot/nightly}
expect:
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true", karpenter.sh/do-not-disrupt: "true"}, from: 1s, until: 59s}
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null, karpenter.sh/do-not-disrupt: null, berth.sched/protected: null}, from: 62s}
---
name: protect can be switched off
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/clone.yaml, ../manifests/app.yaml]
controller: {disable: [protect]}
steps:
- {at: 0s, patch: node/n2, with: {spec: {unschedulable: true}}}
expect:
- {object: node/n2, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null, karpenter.sh/do-not-disrupt: null, berth.sched/protected: null}, from: 0s}
