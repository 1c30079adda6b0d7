# shellcheck shell=bash
# Shared by the scripts that run the built programs on a control plane. Sets root, PATH and BERTH_DIST.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

absolute() {
    if [[ $1 == /* ]]; then echo "$1"; else echo "$PWD/$1"; fi
}

BERTH_TOOLS=$(absolute "${BERTH_TOOLS:-$root/.tools}")
BERTH_DIST=$(absolute "${BERTH_DIST:-$root/dist}")
export BERTH_TOOLS BERTH_DIST PATH=$BERTH_TOOLS/bin:$PATH

"$root/scripts/install-tools" go etcd kube-apiserver kube-scheduler kubectl

# Builds dist/ if it lacks one of these files. A folder that the user named is used as it is.
need_built() {
    local name
    for name in "$@"; do
        if [[ ! -f $BERTH_DIST/$name && $BERTH_DIST == "$root/dist" ]]; then
            "$root/scripts/build"
        fi
    done
}

# Takes a folder of scheduler/cmd and its arguments. Unlike `go run`, it lets signals and the exit status through.
exec_go_command() {
    local program=$root/target/go/$1
    go build -C "$root/scheduler" -o "$program" "./cmd/$1"
    exec "$program" "${@:2}"
}
