# A class that is fixed while the provisioner is deep in its backoff.
name: a change of the class makes the provisioner retry at once, on the same node
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n2}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {}
provisioner:
  faults:
  - {until: 6m, outcome: fail, code: InvalidArgument}
steps:
- {at: 370s, patch: storageclass/local, with: {metadata: {annotations: {example.com/fixed: "yes"}}}}
expect:
- {pod: app, pending: true, until: 369s}
- {pod: app, node: n2, by: 380s}
- {claim: data, event: {reason: ProvisioningRetried, count: 1}}
---
name: with retries switched off, the claim waits for the provisioner
files: [../manifests/three-nodes.yaml, ../manifests/app.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n2}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
controller: {disable: [retry]}
provisioner:
  faults:
  - {until: 6m, outcome: fail, code: InvalidArgument}
steps:
- {at: 370s, patch: storageclass/local, with: {metadata: {annotations: {example.com/fixed: "yes"}}}}
expect:
- {pod: app, pending: true, until: 8m}
- {claim: data, event: {reason: ProvisioningRetried, count: 0}}
