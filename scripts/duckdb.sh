#!/usr/bin/env bash
# Links DuckDB's C library and its licence into the build folder, where the program finds them.
# Debian has no such package, so the makers' build is taken from npm, once, into the user's cache.
# Usage: scripts/duckdb.sh BUILD
set -euo pipefail

build=$1
version=1.4.4-r.1
case $(uname -m) in
x86_64) machine=x64 checksum=8ac460b152cd05a95065a414879bb09e40534b1fb7a80a7afe6969b6ce039029 ;;
aarch64) machine=arm64 checksum=d3a1dec3ffba3fcefa8a15480c80dc244b109cc004e3414a32fa23681e89b0c5 ;;
*) machine= ;;
esac
package=@duckdb/node-bindings-linux-$machine@$version
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sheaf/duckdb-$version-$machine

give_up() {
    echo "DuckDB's C library, which reads Parquet and JSON lines, was not obtained: $1." >&2
    echo "To use a copy of your own, put libduckdb.so and its licence, duckdb.LICENSE, in $build." >&2
    exit 1
}

# The cache appears by a rename, so it is whole even if two builds make it at once.
download() {
    command -v npm >/dev/null || scripts/install-packages.sh npm || give_up "there is no npm"
    echo "Downloading $package into $cache" >&2
    mkdir -p "$(dirname "$cache")"
    work=$(mktemp -d "$cache.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    (cd "$work" && npm pack --loglevel=error --ignore-scripts "$package" >/dev/null) ||
        give_up "npm could not download $package"
    [ "$(cat "$work"/*.tgz | sha256sum)" = "$checksum  -" ] ||
        give_up "$package does not have the checksum that this script expects"
    tar -xzf "$work"/*.tgz -C "$work" --no-same-owner package/libduckdb.so package/LICENSE
    mv -T "$work/package" "$cache" 2>/dev/null || [ -d "$cache" ]
}

# A copy of the user's own stays, and so does a link to this version in another user's cache.
if [ -e "$build/libduckdb.so" ]; then
    target=$(readlink "$build/libduckdb.so" || true)
    [[ $target = */sheaf/duckdb-* && $target != */duckdb-$version-$machine/* ]] || exit 0
fi
[ -n "$machine" ] || give_up "its makers publish no build for $(uname -m)"
[ -d "$cache" ] || download
mkdir -p "$build"
ln -sf "$cache/LICENSE" "$build/duckdb.LICENSE"
ln -sf "$cache/libduckdb.so" "$build/libduckdb.so"
