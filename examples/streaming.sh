#!/usr/bin/env bash
# A streaming pipeline on generated click logs: one job trains on each file that is dropped into a
# folder, while `sheaf serve` answers from its newest checkpoint. It needs curl.
# Usage: examples/streaming.sh BUILD NEW_FOLDER
set -euo pipefail

PATH=$(realpath "$1"):$(realpath "$1/examples"):$PATH
mkdir "$2" "$2/inbox"
cp "$(dirname "$0")/streaming.yaml" "$2/job.yaml"
cd "$2"
trap 'jobs -pr | xargs -r kill; wait' EXIT

# The job ignores a name that starts with a dot, so it never sees half a file. Each has 20 steps.
deliver() {
    generate_clicks 10000 "$1" >inbox/.partial
    mv inbox/.partial "inbox/minute$1.csv"
}

# Tries a command until it succeeds, for half a minute at most.
await() {
    for _ in {1..300}; do
        if "$@"; then return; fi
        sleep 0.1
    done
    echo "waited in vain for: $*" >&2
    return 1
}

# Scores two items for one user, once the model of a step is served.
score_at() {
    local model
    model=$(head -n 1 address)/v2/models/sheaf/versions/$1
    curl --noproxy '*' -sf "$model/infer" -d '{"inputs": [
        {"name": "user",  "datatype": "BYTES", "shape": [1], "data": ["u17"]},
        {"name": "site",  "datatype": "BYTES", "shape": [1], "data": ["site3"]},
        {"name": "item",  "datatype": "BYTES", "shape": [2], "data": ["i1", "i2"]},
        {"name": "price", "datatype": "FP32",  "shape": [2], "data": [9.5, 20]}]}' && echo
}

has_checkpoint() {
    compgen -G 'run/checkpoints/*/manifest.json' >/dev/null
}

deliver 1
sheaf train job.yaml --out run &
await has_checkpoint
sheaf serve run --port 0 >address &
await test -s address
await score_at 20
for minute in 2 3; do
    deliver "$minute"
    await score_at $((20 * minute))
done
sheaf stop run
cat run/metrics.jsonl
