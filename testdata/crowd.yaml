# For a test and a benchmark of the simulator's own cost.
name: thousands of clones arrive at once
duration: 1h
controller: {}
objects:
- {apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {pods: 10000}}}
- {apiVersion: v1, kind: Node, metadata: {name: n2}, status: {allocatable: {pods: 10000}}}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: local}
  provisioner: hostpath.csi.k8s.io
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: source, annotations: {volume.kubernetes.io/selected-node: n2}}
  spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
steps:
- at: 10s
  repeat: 3000
  apply:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: c$i}
    spec:
      storageClassName: local
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
      dataSource: {kind: PersistentVolumeClaim, name: source}
  - apiVersion: v1
    kind: Pod
    metadata: {name: p$i}
    spec:
      containers: [{name: app, image: example.com/app:1}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: c$i}}]
expect:
- {pod: p3000, node: n2}
