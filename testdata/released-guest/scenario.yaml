name: a guest on the released WIT holds, wakes, filters and scores
objects:
- {apiVersion: v1, kind: Node, metadata: {name: n1, labels: {topology.kubernetes.io/zone: a}}}
- {apiVersion: v1, kind: Node, metadata: {name: n2, labels: {topology.kubernetes.io/zone: b}}}
- {apiVersion: v1, kind: Node, metadata: {name: n3, labels: {topology.kubernetes.io/zone: b}}}
- {apiVersion: v1, kind: Pod, metadata: {name: app}}
steps:
- {at: 1m, apply: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: go}, provisioner: example.com/go}}
expect:
- {pod: app, pending: there is no class go, until: 59s}
- {pod: app, node: n3, attempts: 2, by: 61s}
