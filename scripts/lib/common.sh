# shellcheck shell=bash
# Where things are, and how tools are judged and fetched. Sets root, BERTH_TOOLS, CARGO_TARGET_DIR and PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

absolute() {
    if [[ $1 == /* ]]; then echo "$1"; else echo "$PWD/$1"; fi
}

BERTH_TOOLS=$(absolute "${BERTH_TOOLS:-$root/.tools}")
CARGO_TARGET_DIR=$(absolute "${CARGO_TARGET_DIR:-$root/target}")
export BERTH_TOOLS CARGO_TARGET_DIR PATH=$BERTH_TOOLS/bin:$PATH

# Takes a version and the oldest that will do.
is_at_least() {
    printf '%s\n' "$2" "$1" | sort -V -C
}

find_conda() {
    type -P micromamba || type -P mamba || type -P conda
}

# Takes an environment's folder, which need not exist, and conda-forge's packages.
conda_install() {
    local conda verb=create
    conda=$(find_conda) || return
    [[ ! -d $1/conda-meta ]] || verb=install
    "$conda" "$verb" --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

say_how_long() {
    echo "With nothing cached, on 2 cores, scripts/${0##*/} takes about $1." >&2
}
