# Pushing a tag such as v0.1.0 drafts a release, and publishes the image, the chart and the guest under the repository's name.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  linux:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      # The programs need the C library that they are built against, or a later one. This container has glibc 2.35.
      - name: Build with the runner's toolchains and an old C library
        run: |
          docker run --rm --user "$(id -u):$(id -g)" --env HOME --env PATH --workdir "$PWD" \
            --volume "$HOME:$HOME" --volume "$RUNNER_TOOL_CACHE:$RUNNER_TOOL_CACHE" \
            buildpack-deps:jammy scripts/build --all
      - run: BERTH_DIST=$PWD/dist scripts/package release
      - name: Check the version and the archive
        run: |
          test "$(dist/berth --version)" = "berth ${GITHUB_REF_NAME#v}"
          BERTH_DIST=$PWD/dist scripts/test-package archive
      - name: Push this architecture's image, and run it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          image=$(BERTH_DIST=$PWD/dist scripts/image "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-${{ matrix.arch }}")
          docker run --rm --read-only "$image" inspect
          for program in dist/berth-scheduler*; do
            docker run --rm --read-only --entrypoint "${program#dist/}" "$image" --version
          done
          echo "$image" >"release/${{ matrix.arch }}.image"
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: |
            release/*.tar.gz
            release/*.image

  macos:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: macos-15-intel}
          - {arch: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the command
        run: |
          rustup toolchain install 1.95 --profile minimal --target wasm32-unknown-unknown
          cargo +1.95 build --locked --release --package berth
          target/release/berth explain -f testdata/examples/restore.yaml | grep 'goes to n2'
          name=berth-${GITHUB_REF_NAME#v}-darwin-${{ matrix.arch }}
          mkdir "$name"
          cp target/release/berth LICENSE "$name"
          ln "$name/berth" "$name/kubectl-berth"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: darwin-${{ matrix.arch }}
          path: "*.tar.gz"

  dockerfile:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          docker build --tag berth .
          docker run --rm berth inspect
          docker run --rm --entrypoint berth-scheduler berth --version

  publish:
    needs: [linux, macos, dockerfile]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
      # For signing with the workflow's identity.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - uses: sigstore/cosign-installer@v3
      - uses: oras-project/setup-oras@v1
        with:
          version: 1.3.0
      - name: Publish and sign
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          mkdir unpacked
          tar -xzf "berth-$version-linux-amd64.tar.gz" -C unpacked --strip-components=1
          tar -xzOf "berth-$version-linux-arm64.tar.gz" "berth-$version-linux-arm64/berth.wasm" | cmp - unpacked/berth.wasm

          mapfile -t digests < <(cut -d@ -f2 ./*.image)
          oras manifest index create "$repository:$version" "${digests[@]}"
          image=$(oras resolve --full-reference "$repository:$version")

          # The published chart knows its image, and where its alerts' manual is.
          manual=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/monitoring.md
          sed -i -e "s|^  repository: \"\"|  repository: $repository|" -e '/# Required: /d' \
            -e "s|^  runbookURL: \"\"|  runbookURL: $manual|" unpacked/deploy/berth/values.yaml
          helm package --version "$version" unpacked/deploy/berth
          helm push "berth-$version.tgz" "oci://$repository/charts"
          chart=$(oras resolve --full-reference "$repository/charts/berth:$version")

          cp unpacked/berth.wasm .
          unpacked/berth push berth.wasm "$repository/plugin:$version"
          guest=$(oras resolve --full-reference "$repository/plugin:$version")

          cosign sign --yes --recursive "$image" "$chart" "$guest"
          sha256sum ./*.tar.gz ./*.tgz berth.wasm >SHA256SUMS
          cosign sign-blob --yes --bundle SHA256SUMS.bundle SHA256SUMS
          gh release create "$GITHUB_REF_NAME" ./*.tar.gz ./*.tgz berth.wasm SHA256SUMS SHA256SUMS.bundle \
            --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes \
            --notes "Image: \`$image\`. Chart: \`$chart\`. Guest: \`$guest\`."
