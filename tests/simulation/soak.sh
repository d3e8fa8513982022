#!/usr/bin/env bash
# Runs the simulation's 100,000 schedules, a share on each core.
# Usage: tests/simulation/soak.sh BUILD
set -euo pipefail

cores=$(nproc)
export SHEAF_BUILD=$1 SHEAF_TEST_SOAK=1 SHEAF_TEST_ONLY='the_promises_*' SHEAF_SHARES=$cores
seq 0 $((cores - 1)) | xargs -P "$cores" -I SHARE_NUMBER \
    env SHEAF_SHARE=SHARE_NUMBER timeout 20000 "$1/tests/simulation/simulation_test"
