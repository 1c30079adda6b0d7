# shellcheck shell=bash
# Shared by the scripts that pack the programs: those in $BERTH_DIST if that is set, and otherwise a new build.
# Sets dist, programs and version.

# shellcheck source=scripts/lib/kubernetes.sh
source "$(dirname "${BASH_SOURCE[0]}")/kubernetes.sh"

[[ -n ${BERTH_DIST:-} ]] || "$root/scripts/build" --all >&2
dist=$(absolute "${BERTH_DIST:-$root/dist}")
for built in berth berth-scheduler berth.wasm; do
    if [[ ! -f $dist/$built ]]; then
        echo "$dist/$built is missing; run scripts/build --all" >&2
        exit 2
    fi
done

programs=("$dist/berth" "$dist/berth-scheduler")
for minor in "${minors[@]}"; do
    if [[ -f $dist/berth-scheduler-$minor ]]; then
        programs+=("$dist/berth-scheduler-$minor")
    elif [[ $minor != "$default_minor" ]]; then
        echo "warning: $dist has no scheduler for Kubernetes $minor; scripts/build --all writes it" >&2
    fi
done

version=$("$dist/berth" --version | cut -d' ' -f2)
if ! grep -qxF "appVersion: $version" "$root/deploy/berth/Chart.yaml"; then
    echo "berth is version $version, but deploy/berth/Chart.yaml has another appVersion" >&2
    exit 2
fi
