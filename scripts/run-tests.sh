#!/usr/bin/env bash
# Runs test programs, as many at once as there are cores, and adds up their results.
# Usage: scripts/run-tests.sh BUILD PROGRAM...
set -euo pipefail

SHEAF_BUILD=$(realpath "$1")
export SHEAF_BUILD
shift

# shellcheck disable=SC2317 # xargs calls it
run_one() {
    local started=$SECONDS
    if timeout "${SHEAF_TEST_TIMEOUT:-400}" "$1" >"$1.log" 2>&1; then
        echo "ok      $1 ($((SECONDS - started)) s)"
    else
        echo "[  BROKEN  ] status $?" >>"$1.log"
        cat "$1.log"
        echo "FAILED  $1"
        return 1
    fi
}
export -f run_one

status=0
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" bash -c 'run_one "$1"' _ || status=1

# cmocka names a test again in its closing list, so names are counted once.
count() { { grep -E "^\[ +$1 +\] [a-z_0-9]+$" "${@:2}" || true; } | sort -u | wc -l; }
logs=("${@/%/.log}")
failed=$(count FAILED "${logs[@]}")
[ "$status" = 0 ] || [ "$failed" != 0 ] || failed=1 # a crash names no test
echo "$(count OK "${logs[@]}") passed, $failed failed, $(count SKIPPED "${logs[@]}") skipped"
exit "$status"
