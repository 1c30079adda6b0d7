name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  parts:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      list: ${{ steps.list.outputs.list }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: list
        run: |
          source scripts/lib/kubernetes.sh
          echo "list=$(jq -cn '$ARGS.positional' --args 'lint rust scheduler package' 'race install' "${minors[@]:?}")" >>"$GITHUB_OUTPUT"

  test:
    needs: parts
    strategy:
      fail-fast: false
      matrix:
        parts: ${{ fromJSON(needs.parts.outputs.list) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git` clones the checkout.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - name: Let bubblewrap make a user namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/test ${{ matrix.parts }}
