# shellcheck shell=bash
# Shared by the scripts that run the built programs on a control plane. Installs its tools, and sets BERTH_DIST.

# shellcheck source=scripts/lib/kubernetes.sh
source "$(dirname "${BASH_SOURCE[0]}")/kubernetes.sh"
BERTH_DIST=$(absolute "${BERTH_DIST:-$root/dist}")
export BERTH_DIST

"$root/scripts/install-tools" go etcd kube-apiserver kube-scheduler kubectl
"$root/scripts/install-csi" --crds-only
use_kubernetes "${BERTH_KUBERNETES:-$default_minor}"
"$root/scripts/install-kubernetes" ${BERTH_KUBERNETES:+"$BERTH_KUBERNETES"}

# Builds dist/ if it lacks one of these files. A folder that the user named is used as it is.
need_built() {
    local name
    for name in "$@"; do
        [[ $name != berth-scheduler ]] || name+=${BERTH_KUBERNETES:+-$BERTH_KUBERNETES}
        if [[ ! -f $BERTH_DIST/$name && $BERTH_DIST == "$root/dist" ]]; then
            "$root/scripts/build" ${BERTH_KUBERNETES:+"$BERTH_KUBERNETES"}
        fi
    done
}

# Takes a folder of e2e/cmd and its arguments. Unlike `go run`, it lets signals and the exit status through.
exec_go_command() {
    local program=$CARGO_TARGET_DIR/go/$1
    go build -C "$root/e2e" -o "$program" "./cmd/$1"
    exec "$program" "${@:2}"
}
