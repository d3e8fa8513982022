#!/usr/bin/env bash
# Checks that includes point down the layers, as docs/architecture.md lays them out.
set -euo pipefail

declare -A allowed=(
    [graph]='graph'
    [optim]='optim|graph'
    [rpc]='rpc|graph'
    [ps]='ps|rpc|optim|graph'
    [worker]='worker|rpc|optim|graph'
    [launch]='launch|worker|ps|rpc|optim|graph'
)

status=0
for layer in "${!allowed[@]}"; do
    if grep -rnP "^\s*#\s*include\s*\"(?!(${allowed[$layer]})/(?!.*\.\.))" "$layer"; then
        echo "$layer/ may include only ${allowed[$layer]//|/, }" >&2
        status=1
    fi
done
if grep -rn '<yaml.h>' graph optim rpc ps worker; then
    echo "only launch/ may know YAML" >&2
    status=1
fi
exit "$status"
