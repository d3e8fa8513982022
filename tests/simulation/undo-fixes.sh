#!/usr/bin/env bash
# Shows that the simulation can fail: takes one safeguard at a time out of a copy of the source, and
# expects a schedule to break the promise that it kept.
# Usage: tests/simulation/undo-fixes.sh BUILD
set -euo pipefail

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z --cached --others --exclude-standard | xargs -0 cp -a --parents -t "$copy"
mkdir "$copy/build"
cp -a "$1"/{obj,generated,examples} "$copy/build"
cd "$copy"
simulation=build/tests/simulation/simulation_test
status=0

# undo NAME FILE SED_SCRIPT FINDING, where FINDING is a pattern for the broken promise.
undo() {
    cp "$2" original
    sed -i "$3" "$2"
    if cmp -s "$2" original; then
        echo "$2 no longer has the line to take out for: $1" >&2
        exit 1
    fi
    make -s -j"$(nproc)" MAKELEVEL=1 BUILD=build CFLAGS='-O1 -Wno-unused -Wno-unused-parameter' "$simulation" >/dev/null
    SHEAF_BUILD=build SHEAF_SCHEDULES=20000 SHEAF_TEST_ONLY='the_promises_*' "$simulation" >log 2>&1 || true
    if finding=$(grep -E -m 1 -o "(local|cluster): $4.*" log); then
        echo "found   $1: ${finding#*: } ($(grep -o 'schedule [0-9]* of' log | cut -d ' ' -f 1,2 || echo 'without any fault'))"
    else
        grep -B 8 -E '(local|cluster): ' log || tail -n 5 log
        echo "MISSED  $1"
        status=1
    fi
    cp original "$2"
}

undo "checkpoints/ is not synced before an older step is removed" ps/commit.c \
    '/sheaf_storage_sync(all->storage, all->path, error) &&/d' \
    '(the latest checkpoint is of|a checkpoint is not whole)'
undo "a cached name is believed" base/storage.c \
    's/storage->operations->refresh(storage, path);//' \
    '(the job fails|the summary is not|(a|no|the latest) checkpoint is)'
undo "a checkpoint is committed before its evaluation and the next loss" launch/run/run.c \
    's/^    sheaf_progress_step(.*/& sheaf_committer_approve(run->committer, state);/' \
    '(a model that has diverged is saved|the run ends|the log)'
undo "scores on other validation rows are compared" launch/run/state.c \
    's/same_validation ? details : NULL/details/' \
    'the model kept has a loss of'
undo "the best checkpoint is pruned" launch/run/committer.c \
    's/.spared = state->best.step/.spared = 0/' \
    'a checkpoint is not whole'
undo "a process frozen before its first call is not replaced" launch/coordinator/membership.c \
    's/bool frozen = s->incarnation/bool frozen = s->heard/' \
    'the job (fails|hangs)'
undo "a member does not report storage that stalls" rpc/member.c \
    '/caller.stalled = /d' \
    'the job hangs'
undo "--resume leaves a finished run without its summary" launch/run/prepare.c \
    's/\*complete = .*/*complete = true;/' \
    'the finished run lacks its summary'
undo "a finished process does not watch its connections" rpc/member.c \
    's/(\*each)->check(.*/continue;/' \
    'the job hangs'
exit "$status"
