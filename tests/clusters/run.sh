#!/usr/bin/env bash
# Runs the tests under real launchers, as root. They get network, mount and process namespaces of
# their own, so their daemons reach nothing outside and end with them.
set -euo pipefail

export SHEAF_BUILD=$1
shift
SHEAF_KUBERNETES=$(scripts/python-env.sh kubernetes)
export SHEAF_KUBERNETES

root=()
[ "$(id -u)" = 0 ] || root=(sudo --preserve-env)
exec "${root[@]}" unshare --net --mount --uts --pid --fork --mount-proc --kill-child \
    python3 -B -m unittest discover -s tests/clusters "$@"
