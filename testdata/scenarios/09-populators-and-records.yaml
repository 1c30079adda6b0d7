# Each copy goes to n2, where its data is.
name: CDI's clone
files: [manifests/cdi.yaml, manifests/app.yaml]
provisioner: {data: {volumeclonesource/clone: n2}}
expect:
- {pod: app, node: n2, attempts: 1}
---
name: VolSync's restore
files: [manifests/volsync.yaml, manifests/app.yaml]
provisioner: {data: {replicationdestination/backup: n2}}
expect:
- {pod: app, node: n2, attempts: 1}
---
name: Velero's data mover
files: [manifests/velero.yaml, manifests/app.yaml]
provisioner: {data: {snapshot/nightly: n2}}
expect:
- {pod: app, node: n2, attempts: 1}
---
name: a restore by OpenEBS's record
files: [manifests/openebs.yaml, manifests/app.yaml]
provisioner: {data: {snapshot/nightly: n2}}
expect:
- {pod: app, node: n2, attempts: 1}
---
name: a restore by TopoLVM's record
files: [manifests/topolvm.yaml, manifests/app.yaml]
provisioner: {data: {snapshot/nightly: n2}}
expect:
- {pod: app, node: n2, attempts: 1}
---
name: a restore by HwameiStor's record
files: [manifests/hwameistor.yaml, manifests/app.yaml]
provisioner: {data: {snapshot/nightly: n2}}
expect:
- {pod: app, node: n2, attempts: 1}
---
name: CDI's copy over the network goes anywhere, and the change of strategy wakes the pod
files: [manifests/cdi.yaml, manifests/app.yaml]
provisioner: {data: {volumeclonesource/clone: anywhere}}
steps:
- {at: 0s, patch: node/n2, with: {spec: {unschedulable: true}}}
- {at: 1m, patch: storageprofile/local, with: {status: {cloneStrategy: copy}}}
expect:
- {pod: app, pending: true, until: 59s}
- {pod: app, node: [n1, n3], by: 62s}
