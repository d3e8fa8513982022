#!/usr/bin/env bash
# Builds an archive in the build folder, whose program runs wherever it is unpacked. It holds every
# library that the program needs but those of glibc and gcc, which any system has, and CUDA's.
# It also holds the scripts that check and time a card.
# Usage: packaging/dist.sh BUILD
set -euo pipefail
umask 022

build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=$("$build/sheaf" --version)
name=sheaf-${version#sheaf }-linux-$(uname -m)
root=$work/$name
everywhere='^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl|stdc\+\+|gcc_s))\.so'

# Debian's database knows a library under /lib or under /usr/lib, though one links to the other.
copy_licence() {
    local file package
    file=$(realpath "$1")
    package=$(dpkg-query --search "$file" "${file#/usr}" 2>/dev/null | cut -d: -f1 | head -1) || true
    if [ -e "/usr/share/doc/$package/copyright" ]; then
        install -m 644 "/usr/share/doc/$package/copyright" "$root/share/doc/sheaf/licences/$package"
    else
        echo "No licence was found for $file, so the archive has none for it." >&2
    fi
}

packaging/install.sh "$build" "$root" >/dev/null
install -m 755 "$build/sheaf-relocatable" "$root/bin/sheaf"
install -D -m 644 -t "$root/share/sheaf/gpu" gpu/check.py bench/{gpu,gpu_peer,program,torch_peer,workloads}.py
strip "$root/bin/sheaf" "$root/lib/sheaf/libduckdb.so"
ldd "$build/sheaf" | while read -r library arrow file _; do
    if [ "$arrow" != "=>" ] || [[ $library =~ $everywhere ]]; then continue; fi
    install -m 644 "$file" "$root/lib/sheaf/$library"
    copy_licence "$file"
done
tar -czf "$work/archive" --owner=0 --group=0 --sort=name -C "$work" "$name"
mv "$work/archive" "$build/$name.tar.gz"
echo "$build/$name.tar.gz"
