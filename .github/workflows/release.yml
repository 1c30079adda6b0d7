# Pushing a tag such as v0.1.0 drafts a release, and publishes the image and the plugin under the repository's name.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  package:
    # The oldest runner, so that the programs ask for an old C library.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - run: scripts/package release
      - name: Check the version and the archive
        run: |
          test "$(dist/berth --version)" = "berth ${GITHUB_REF_NAME#v}"
          BERTH_DIST=$PWD/dist scripts/test-package archive
      - name: Add the plugin and the chart
        run: |
          cp dist/berth.wasm release
          helm package deploy/berth --destination release
          cd release
          sha256sum ./*.tar.gz ./*.tgz berth.wasm >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release

  publish:
    needs: [test, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: ${{ runner.temp }}/release
      - name: Publish
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          docker build --tag "$repository:$version" .
          docker run --rm "$repository:$version" inspect
          docker run --rm --entrypoint berth-scheduler "$repository:$version" --version

          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$repository:$version"
          tar -xzf "$RUNNER_TEMP"/release/*.tar.gz -C "$RUNNER_TEMP" --strip-components=1
          plugin=$("$RUNNER_TEMP/berth" push "$RUNNER_TEMP/berth.wasm" "$repository/plugin:$version")
          gh release create "$GITHUB_REF_NAME" "$RUNNER_TEMP"/release/* --draft --verify-tag --generate-notes \
            --notes "Image: \`$repository:$version\`. Plugin: \`$plugin\`."
