#!/usr/bin/env bash
# Checks that includes point down the layers, as docs/architecture.md lays them out.
set -euo pipefail

declare -A allowed=(
    [base]='base'
    [graph]='graph|base'
    [optim]='optim|graph|base'
    [rpc]='rpc|graph|base'
    [data]='data|graph|base'
    [ps]='ps|rpc|optim|graph|base'
    [worker]='worker|data|rpc|optim|graph|base'
    [gpu]='gpu|worker|ps|optim|graph|base'
    [serve]='serve|worker|ps|data|rpc|optim|graph|base'
    [launch]='launch|serve|gpu|worker|ps|data|rpc|optim|graph|base'
)

status=0
for layer in "${!allowed[@]}"; do
    if grep -rnP "^\s*#\s*include\s*\"(?!(${allowed[$layer]})/(?!.*\.\.))" "$layer"; then
        echo "$layer/ may include only ${allowed[$layer]//|/, }" >&2
        status=1
    fi
done
if grep -rn '<yaml.h>' base graph optim rpc data ps worker gpu serve; then
    echo "only launch/ may know YAML" >&2
    status=1
fi
exit "$status"
