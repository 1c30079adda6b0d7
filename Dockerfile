# One image holds the command and every scheduler; scripts/image makes one without a container engine.
# The two stages share a Debian release, and so a C library.
FROM golang:1.26-bookworm AS go

FROM rust:1.95-bookworm AS build
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
# What scripts/build would otherwise download on every build.
RUN rustup target add wasm32-unknown-unknown && rustup component add clippy rustfmt
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    --mount=type=cache,target=/root/go/pkg/mod \
    --mount=type=cache,target=/root/.cache/go-build \
    scripts/build --all && mkdir /programs && cp -a dist/berth dist/berth-scheduler* /programs

# glibc, libgcc and CA certificates; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="Berth" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /programs/ /usr/local/bin/
COPY LICENSE /usr/share/doc/berth/
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["berth"]
