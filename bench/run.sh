#!/usr/bin/env bash
# Installs the peers and generates the data, each once, then runs bench/compare.py.
# Usage: bench/run.sh BUILD [ARGUMENTS FOR compare.py]
set -euo pipefail

build=$1
shift
torch=$(scripts/python-env.sh torch)/python
tf=$(scripts/python-env.sh tf)/python
data=$build/bench
export PYTHONPATH=$PWD/python SHEAF_PROGRAM=$build/sheaf
if [ ! "$data/separate.yaml" -nt bench/workloads.py ]; then
    echo "Generating the benchmark's click log in $data" >&2
    "$torch" bench/workloads.py "$data"
    "$torch" bench/imported.py "$data"
fi
exec "$torch" bench/compare.py --sheaf "$build/sheaf" --data "$data" --tensorflow "$tf" "$@"
