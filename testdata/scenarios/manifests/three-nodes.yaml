# Three nodes, and a class whose volumes each live on one of them.
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {topology.hostpath.csi/node: n1}}
---
apiVersion: v1
kind: Node
metadata: {name: n2, labels: {topology.hostpath.csi/node: n2}}
---
apiVersion: v1
kind: Node
metadata: {name: n3, labels: {topology.hostpath.csi/node: n3}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: hostpath.csi.k8s.io
volumeBindingMode: WaitForFirstConsumer
