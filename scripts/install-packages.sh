#!/usr/bin/env bash
# Installs the Debian packages that are missing for one of the purposes below.
set -euo pipefail

case $1 in
build)
    packages=(gcc libc6-dev pkg-config libglib2.0-dev libgrpc-dev libprotobuf-c-dev
        protobuf-c-compiler libzmq3-dev libopenblas-dev libyaml-dev libjansson-dev libxxhash-dev
        libonnx-dev libssl-dev zlib1g-dev libzstd-dev libmicrohttpd-dev)
    ;;
test) packages=(libcmocka-dev libonnx-testdata bindfs iproute2 python3) ;;
clusters) packages=(iproute2 procps python3 openssh-client openssh-server openmpi-bin slurm-wlm munge prometheus) ;;
deb) packages=(dpkg-dev binutils) ;;
npm) packages=(npm ca-certificates) ;;
lint) packages=(clang-format clang-tidy shellcheck git) ;;
esac

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. Sheaf needs the likes of: ${packages[*]}" >&2
    exit 0
fi

missing=()
installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
for package in "${packages[@]}"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

echo "Installing missing packages: ${missing[*]}" >&2
root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" = 0 ] || root=(sudo "${root[@]}")
"${root[@]}" apt-get update -qq
"${root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
