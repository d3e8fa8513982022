#!/usr/bin/env bash
# Builds a Debian package in the build folder, with the libraries that the program was linked to as
# its dependencies.
# Usage: packaging/deb.sh BUILD
set -euo pipefail
umask 022

build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/sheaf

packaging/install.sh "$build" "$root/usr" >/dev/null
binaries=("$root/usr/bin/sheaf" "$root/usr/lib/sheaf/libduckdb.so")
strip "${binaries[@]}"
gzip -9n "$root/usr/share/man/man1/sheaf.1"
mkdir "$root/DEBIAN"
echo 'Source: sheaf' >"$work/debian/control"

version=$("$build/sheaf" --version)
depends=$(cd "$work" && dpkg-shlibdeps --warnings=0 -O "${binaries[@]}")
cat >"$root/DEBIAN/control" <<CONTROL
Package: sheaf
Version: ${version#sheaf }
Architecture: $(dpkg --print-architecture)
Maintainer: The Sheaf project
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Suggests: openssh-client, graphviz
Section: science
Priority: optional
Description: parameter-server trainer for recommendation models
 Sheaf trains click and rating models whose embedding tables outgrow one
 machine, as local processes or on a cluster.
CONTROL
# xz, the default, takes most of a minute over DuckDB.
dpkg-deb -Zgzip -z6 --root-owner-group --build "$root" "$build"
