# The first attempt runs from 0s to 2s and sees no gold node. The annotation lands in the middle of it, while the
# pod is in no queue. The event is replayed when the attempt fails, so the pod does not wait for the flush.
name: a change during the failing attempt is not lost
files: [manifests/three-nodes.yaml, manifests/wants-gold.yaml]
scheduler: {attemptTime: 2s}
steps:
- at: 1s
  patch: node/n2
  with: {metadata: {annotations: {example.com/tier: gold}}}
expect:
- {pod: app, pending: annotation, at: 3s}
- {pod: app, node: n2, attempts: 2, by: 4s}
