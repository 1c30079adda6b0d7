name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git` clones the checkout.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - run: scripts/test
