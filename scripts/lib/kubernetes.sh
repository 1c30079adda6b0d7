# shellcheck shell=bash
# The minor versions of Kubernetes that berth-scheduler is built for. Sets minors, oldest first, and default_minor.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

read -ra minors < <(sed -n 's/^"\(1\.[0-9]*\)":.*/\1/p' "$root/deploy/berth/kubernetes.yaml" | xargs)
default_minor=${minors[0]}

check_minor() {
    [[ " ${minors[*]} " == *" $1 "* ]] && return
    echo "Berth is built for Kubernetes ${minors[*]}, not '$1'." >&2
    exit 2
}

# Has the end-to-end tests and the benchmark run this minor version.
use_kubernetes() {
    check_minor "$1"
    # Empty for the oldest, whose programs have no suffix.
    export BERTH_KUBERNETES=${1#"$default_minor"}
}

module_file() {
    if [[ $1 == "$default_minor" ]]; then echo go.mod; else echo "kubernetes/$1.mod"; fi
}

# Runs go with a minor version's module file. The build tag kubernetes1.35 means 1.35 or later.
go_for() {
    local minor tags=
    check_minor "$1"
    for minor in "${minors[@]}"; do
        if is_at_least "$1" "$minor"; then tags+=,kubernetes$minor; fi
    done
    CGO_ENABLED=1 go "$2" -C "$root/scheduler" -modfile "$(module_file "$1")" -tags "${tags#,}" "${@:3}"
}

# Takes a minor version and a suffix. Prints the linker's flags, without which a program does not know its version.
version_flags() {
    local release package
    release=$(go_for "$1" list -m -f '{{.Version}}' k8s.io/kubernetes) || return
    printf '%s' '-s -w'
    for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
        printf ' -X %s' "$package.gitVersion=$release${2:-}" "$package.gitMajor=1" "$package.gitMinor=${1#1.}"
    done
}
