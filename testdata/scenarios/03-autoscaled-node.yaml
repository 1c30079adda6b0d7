# A new node has the wanted annotation, but arrives with the not-ready taint. Its arrival costs one attempt, in
# which TaintToleration joins the rejectors. That is why the taint's removal wakes the pod, long before the flush.
name: an autoscaled node is used as soon as it is ready
files: [manifests/three-nodes.yaml, manifests/wants-gold.yaml]
steps:
- at: 30s
  apply:
    apiVersion: v1
    kind: Node
    metadata: {name: n4, annotations: {example.com/tier: gold}}
    spec:
      taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]
- {at: 1m30s, patch: node/n4, with: {spec: {taints: null}}}
expect:
- {pod: app, pending: untolerated taint, from: 31s, until: 1m29s}
- {pod: app, node: n4, attempts: 3, by: 1m31s}
