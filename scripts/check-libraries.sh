#!/usr/bin/env bash
# Names each library that is too old to build with, before the compiler stumbles over it.
# Usage: scripts/check-libraries.sh ONNX_INCLUDE
set -euo pipefail

status=0

# Usage: need NAME MODULE VERSION. A library that pkg-config does not know may still be found
# through CPPFLAGS and LDFLAGS.
need() {
    local found
    if pkg-config --atleast-version="$3" "$2"; then return; fi
    if found=$(pkg-config --modversion "$2" 2>/dev/null); then
        echo "Sheaf needs $1 or newer ($2 $3 to pkg-config), but this system has $2 $found." >&2
        status=1
    else
        echo "Sheaf needs $1 or newer, and pkg-config finds no $2." >&2
    fi
}

# gRPC's C libraries count their versions apart from its releases.
need "gRPC 1.51" gpr 29
need "GLib 2.74" glib-2.0 2.74             # g_ptr_array_new_null_terminated
need "ZeroMQ 4.3" libzmq 4.3               # ZMQ_CONNECT_ROUTING_ID
need "OpenBLAS 0.3.1" openblas 0.3.1       # the SkylakeX kernels
need "Jansson 2.13" jansson 2.13           # json_object_update_new
need "protobuf-c 1.3" libprotobuf-c 1.3    # proto3
need "OpenSSL 1.1.1" libcrypto 1.1.1       # Ed25519
need "Zstandard 1.4" libzstd 1.4           # ZSTD_DCtx_setParameter
need "xxHash 0.8" libxxhash 0.8            # before it, XXH3 gave other keys
need "libmicrohttpd 0.9.71" libmicrohttpd 0.9.71 # enum MHD_Result
need "LibYAML 0.1" yaml-0.1 0.1
need "zlib 1.2" zlib 1.2

if ! grep -qs 'repeated FunctionProto functions' "$1/onnx.proto"; then
    echo "Sheaf needs the onnx.proto of ONNX 1.10 or newer in $1; ONNX_INCLUDE names another folder." >&2
    status=1
fi
exit "$status"
