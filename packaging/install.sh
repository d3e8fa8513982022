#!/usr/bin/env bash
# Copies the program, DuckDB's library, the manual, the plug-in header and the examples under a prefix.
# Usage: packaging/install.sh BUILD PREFIX
set -euo pipefail
umask 022

build=$1
prefix=$2
examples=$prefix/share/sheaf/examples

install -D -m 755 -t "$prefix/bin" "$build/sheaf"
if [ -e "$build/libduckdb.so" ]; then
    install -D -m 644 -t "$prefix/lib/sheaf" "$build/libduckdb.so"
    install -D -m 644 "$build/duckdb.LICENSE" "$prefix/share/doc/sheaf/licences/duckdb"
fi
install -D -m 644 -t "$prefix/include/sheaf" include/sheaf/provider.h
install -D -m 644 -t "$prefix/share/man/man1" packaging/sheaf.1
install -D -m 644 packaging/completion.bash "$prefix/share/bash-completion/completions/sheaf"
install -D -m 644 -t "$prefix/share/doc/sheaf" README.md
install -D -m 644 -t "$prefix/share/doc/sheaf/docs" docs/*
install -D -m 644 -t "$prefix/share/sheaf" rpc/sheaf.proto
install -D -m 644 -t "$examples" examples/*.yaml examples/*.py examples/swish_provider.c
"$build/examples/generate_clicks" 50000 >"$examples/generated_clicks.csv"
echo "Installed. Try: sheaf train $examples/demo.yaml"
