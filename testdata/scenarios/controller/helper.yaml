# The provisioner leaves the populator's own claim alone, and the scenario makes its helper.
name: a populator's helper is moved, and the pod that stays behind is named
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {redirect: true}
provisioner: {faults: [{claim: data, outcome: ignore}]}
objects:
- apiVersion: cdi.kubevirt.io/v1beta1
  kind: VolumeCloneSource
  metadata: {name: clone}
  spec: {source: {kind: PersistentVolumeClaim, name: source}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, uid: u1, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSourceRef: {apiGroup: cdi.kubevirt.io, kind: VolumeCloneSource, name: clone}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: tmp-pvc-u1, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
- apiVersion: v1
  kind: Pod
  metadata: {name: prep-u1}
  spec:
    nodeName: n1
    containers: [{name: prep, image: example.com/prep:1}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: tmp-pvc-u1}}]
expect:
- {claim: tmp-pvc-u1, bound: true, annotations: {volume.kubernetes.io/selected-node: n2}, by: 35s}
- {claim: data, event: {reason: HelperPodMisplaced, message: default/prep-u1}, by: 35s}
- {claim: data, event: {reason: ReleaseRefused, count: 0}}
---
name: a helper stays while a call may be running
files: [../manifests/three-nodes.yaml, ../manifests/source.yaml, ../manifests/app.yaml]
scheduler: {stock: true}
controller: {redirect: true}
provisioner: {faults: [{claim: data, outcome: ignore}, {claim: tmp-pvc-u1, outcome: hang}]}
objects:
- apiVersion: cdi.kubevirt.io/v1beta1
  kind: VolumeCloneSource
  metadata: {name: clone}
  spec: {source: {kind: PersistentVolumeClaim, name: source}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, uid: u1, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSourceRef: {apiGroup: cdi.kubevirt.io, kind: VolumeCloneSource, name: clone}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: tmp-pvc-u1, annotations: {volume.kubernetes.io/selected-node: n1}}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
    dataSource: {kind: PersistentVolumeClaim, name: source}
- apiVersion: v1
  kind: Pod
  metadata: {name: prep-u1}
  spec:
    nodeName: n1
    containers: [{name: prep, image: example.com/prep:1}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: tmp-pvc-u1}}]
expect:
- {claim: tmp-pvc-u1, annotations: {volume.kubernetes.io/selected-node: n1}, event: {reason: ReleaseRefused}}
