# The pod is parked until some node is gold. A thousand changes of another annotation cost it no attempt, and the
# one that matters wakes it at once. A plugin that does not register annotation events leaves it for the flush.
name: a node's annotation wakes the pod, and others do not
files: [manifests/three-nodes.yaml, manifests/wants-gold.yaml]
steps:
- at: 1s
  patch: node/n1
  with: {metadata: {annotations: {example.com/heartbeat: beat-$i}}}
  repeat: 1000
  every: 50ms
- at: 1m
  patch: node/n3
  with: {metadata: {annotations: {example.com/tier: gold}}}
expect:
- {pod: app, pending: annotation, attempts: 1, until: 59s}
- {pod: app, node: n3, attempts: 2, by: 1m1s}
