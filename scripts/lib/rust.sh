# shellcheck shell=bash
# Shared by the scripts that build. Moves to the repository's root, and installs Rust if need be.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
PATH=$BERTH_TOOLS/rust/bin:$PATH
cd "$root" || exit

wasm_target=wasm32-unknown-unknown
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)

rust_is_recent() {
    local version
    version=$(rustc --version 2>/dev/null) || return
    version=${version#rustc }
    is_at_least "${version%% *}" "$oldest_rust"
}

rust_will_do() {
    rust_is_recent && [[ -d $(rustc --print sysroot)/lib/rustlib/$wasm_target ]] &&
        cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null
}

install_rust_with_rustup() {
    type -P rustup >/dev/null || return
    if ! rust_is_recent; then
        rustup toolchain install --profile minimal --no-self-update "$oldest_rust" || return
        export RUSTUP_TOOLCHAIN=$oldest_rust
    fi
    rustup target add "$wasm_target" && rustup component add clippy rustfmt
}

install_rust_with_conda() {
    local version=1.96.0
    conda_install "$BERTH_TOOLS/rust" "rust=$version" "rust-std-$wasm_target=$version" && hash -r
}

if ! type -P cc >/dev/null; then
    echo "Berth needs a C compiler. On Debian or Ubuntu: apt-get install build-essential" >&2
    exit 2
fi
rust_will_do || install_rust_with_rustup >&2 || install_rust_with_conda || true
if ! rust_will_do; then
    echo "Berth needs Rust $oldest_rust or later with clippy, rustfmt and the $wasm_target target." >&2
    echo "Install rustup, or micromamba, mamba or conda, and run this again." >&2
    exit 2
fi

# Writes berth and berth.wasm into a folder. Always building the whole workspace keeps one set of
# features, and so one build of the dependencies.
build_rust() {
    local generated
    generated=$(cargo build --locked --release --workspace --message-format=json-render-diagnostics |
        sed -n '/berth-builtin/s/.*"out_dir":"\([^"]*\)".*/\1/p')
    mkdir -p "$1"
    install -m 755 "$CARGO_TARGET_DIR/release/berth" "$1"
    install -m 644 "$generated/berth.wasm" "$1"
}
