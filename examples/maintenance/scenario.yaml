# berth simulate scenario.yaml --plugin target/wasm32-unknown-unknown/debug/maintenance.wasm
name: a clone waits for the maintenance of its source's node to end
files: [cluster.yaml]
steps:
- {at: 1m, patch: node/n2, with: {metadata: {annotations: {example.com/maintenance: null}}}}
expect:
- {pod: app, pending: under maintenance, until: 59s}
- {pod: app, node: n2, attempts: 2, by: 65s}
---
name: an exempt namespace need not wait
files: [cluster.yaml]
steps:
- {at: 1m, patch: namespace/default, with: {metadata: {labels: {example.com/maintenance-exempt: "true"}}}}
expect:
- {pod: app, pending: under maintenance, until: 59s}
- {pod: app, node: n2, attempts: 2, by: 65s}
---
name: the controller takes no claim from a node under maintenance
files: [cluster.yaml]
controller: {}
provisioner:
  faults: [{claim: copy, until: 10m, outcome: fail}]
steps:
- {at: 0s, patch: pvc/copy, with: {metadata: {annotations: {volume.kubernetes.io/selected-node: n2}}}}
expect:
- {claim: copy, annotations: {volume.kubernetes.io/selected-node: n2}, from: 1s}
- {claim: copy, bound: true, by: 15m}
