name: Toolchains
description: Installs Rust, Go, and micromamba for the scripts to install the rest with
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version: "1.26"
        cache-dependency-path: "**/*.sum"
    - shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt --target wasm32-unknown-unknown
        rustup default 1.95
    - uses: Swatinem/rust-cache@v2
    - uses: mamba-org/setup-micromamba@v2
