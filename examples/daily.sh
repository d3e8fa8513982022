#!/usr/bin/env bash
# A daily pipeline on generated click logs: each day's run starts from the day before's, and on the
# third day the model gains a feature.
# Usage: examples/daily.sh BUILD NEW_FOLDER
set -euo pipefail

PATH=$(realpath "$1"):$(realpath "$1/examples"):$PATH
mkdir "$2" "$2/logs"
cp "$(dirname "$0")/daily.yaml" "$2/job.yaml"
cd "$2"
generate_clicks 20000 100 >logs/valid.csv
for day in 1 2 3; do generate_clicks 50000 "$day" >"logs/day$day.csv"; done

set -x
sheaf train job.yaml --out runs/day1
sheaf train job.yaml --out runs/day2 --from runs/day1 --set data.train=logs/day2.csv
sheaf train job.yaml --out runs/day3 --from runs/day2 --set data.train=logs/day3.csv \
    --set 'data.categorical=[user, item, site, hour]' --workers 2 --servers 2
sheaf export runs/day3 --onnx model.onnx
