# shellcheck shell=bash
# Shared by the scripts that run the built programs on a control plane. Installs its tools, and sets BERTH_DIST.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
BERTH_DIST=$(absolute "${BERTH_DIST:-$root/dist}")
export BERTH_DIST

"$root/scripts/install-tools" go etcd kube-apiserver kube-scheduler kubectl
"$root/scripts/install-csi" --crds-only

# Builds dist/ if it lacks one of these files. A folder that the user named is used as it is.
need_built() {
    local name
    for name in "$@"; do
        if [[ ! -f $BERTH_DIST/$name && $BERTH_DIST == "$root/dist" ]]; then
            "$root/scripts/build"
        fi
    done
}

# Takes a folder of e2e/cmd and its arguments. Unlike `go run`, it lets signals and the exit status through.
exec_go_command() {
    local program=$CARGO_TARGET_DIR/go/$1
    go build -C "$root/e2e" -o "$program" "./cmd/$1"
    exec "$program" "${@:2}"
}
