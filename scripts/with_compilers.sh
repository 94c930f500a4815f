#!/bin/sh
# Runs a command, telling it of the vendors' kernel compilers that setup.sh installed. They need no card.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

for folder in "$root"/.venv/lib/python*/site-packages/nvidia/*/lib; do
  export ANYWARP_LIBRARY_PATH="${ANYWARP_LIBRARY_PATH:+$ANYWARP_LIBRARY_PATH:}$folder"
done
[ ! -f "$root/.toolchains/rocm/installed" ] || export ANYWARP_TEST_ROCM="${ANYWARP_TEST_ROCM:-$root/.toolchains/rocm}"
exec "$@"
