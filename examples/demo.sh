#!/usr/bin/env bash
# Generates a click log, trains on it with 2 workers and 2 servers, and predicts with the model.
# Usage: examples/demo.sh BUILD
set -euo pipefail

build=$1
demo=$build/demo

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

rm -rf "$demo/run"
mkdir -p "$demo"
cp "$(dirname "$0")/demo.yaml" "$demo/job.yaml"
echo "Writing a generated click log of 500,000 rows to $demo"
"$build/examples/generate_clicks" 500000 1 >"$demo/generated_clicks.csv"
"$build/examples/generate_clicks" 5 2 >"$demo/generated_new_rows.csv"

show "$build/sheaf" train "$demo/job.yaml" --workers 2 --servers 2 --out "$demo/run"
show "$build/sheaf" predict "$demo/run" "$demo/generated_new_rows.csv"
printf '\nTo see what each process ran: %s\n' "$build/sheaf plan $demo/job.yaml --workers 2 --servers 2"
