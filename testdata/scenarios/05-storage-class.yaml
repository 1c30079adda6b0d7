# Without its class, a claim counts as an unbound immediate one. Creating the class wakes the pod.
name: a missing StorageClass is created
files: [manifests/three-nodes.yaml, manifests/source.yaml, manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: fast
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
steps:
- at: 45s
  apply:
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: fast}
    provisioner: hostpath.csi.k8s.io
    volumeBindingMode: WaitForFirstConsumer
expect:
- {pod: app, pending: unbound immediate PersistentVolumeClaims, until: 44s}
- {pod: app, node: n2, attempts: 2, by: 47s}
---
# The class allows only n1, and the source is on n2. The pod waits, and its status names the source, until the
# class allows n2 too.
name: allowedTopologies is widened
files: [manifests/three-nodes.yaml, manifests/source.yaml, manifests/app.yaml]
objects:
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: narrow}
  provisioner: hostpath.csi.k8s.io
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: topology.hostpath.csi/node, values: [n1]}]}]
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: narrow
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
steps:
- at: 1m
  patch: sc/narrow
  with:
    allowedTopologies: [{matchLabelExpressions: [{key: topology.hostpath.csi/node, values: [n1, n2]}]}]
expect:
- {pod: app, pending: didn't find available persistent volumes, until: 59s}
- {pod: app, pending: default/source, until: 59s}
- {pod: app, node: n2, attempts: 2, by: 1m2s}
