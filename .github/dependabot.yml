version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: {interval: weekly}
    groups:
      # These share types, and so move together.
      wasm: {patterns: ["wasm*", "wit-*", "wat"]}
      kube: {patterns: ["kube", "k8s-openapi"]}
      others: {patterns: ["*"], update-types: [minor, patch]}
  # It does not read scheduler/kubernetes/*.mod. Repeat each update there, with go get -modfile.
  # e2e/sidecars and e2e/autoscalers are left out, since they must move together to share their compiled packages.
  - package-ecosystem: gomod
    directories: [/scheduler, /e2e, /image]
    schedule: {interval: weekly}
    groups:
      modules: {patterns: ["*"]}
    ignore:
      # CONTRIBUTING.md has the steps for a new minor.
      - dependency-name: "k8s.io/*"
        update-types: ["version-update:semver-minor"]
  - package-ecosystem: github-actions
    directories: [/, /.github/actions/toolchains]
    schedule: {interval: weekly}
  - package-ecosystem: docker
    directory: /
    schedule: {interval: weekly}
