#!/usr/bin/env bash
# Prints the bin folder of a Python environment from conda-forge, and makes it on first use.
# Only the benchmark, the linters and the tests against other programs need these.
set -euo pipefail

case $1 in
torch) packages=(pytorch-cpu onnx onnxscript onnxruntime safetensors python-xxhash grpcurl tensorboard
    pyarrow python-duckdb pandas scikit-learn pip setuptools faiss-cpu tritonclient geventhttpclient) ;;
tf) packages=(tensorflow-cpu) ;;
kubernetes) packages=(kubernetes-server kubernetes-client etcd) ;;
lint) packages=(ruff mypy numpy) ;;
esac

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/sheaf/$1
if ! grep -qsxF "${packages[*]}" "$prefix/complete"; then
    if ! command -v micromamba >/dev/null; then
        echo "This needs micromamba, to install ${packages[*]} from conda-forge." >&2
        exit 1
    fi
    echo "Installing ${packages[*]} into $prefix" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" -c conda-forge python=3.12 "${packages[@]}" >&2
    echo "${packages[*]}" >"$prefix/complete"
fi
echo "$prefix/bin"
