#!/usr/bin/env bash
# Builds anywarp's wheel into dist/, against glibc 2.28 whatever this system has, and two of compat/'s beside it.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh release
machine=$(uname -m)
export PATH=$PWD/.toolchains/manylinux/bin:$PATH
export CC=$machine-conda-linux-gnu-gcc CXX=$machine-conda-linux-gnu-g++
draft=$(mktemp -d)
trap 'rm -rf "$draft"' EXIT

# GCC's own specs: conda-forge's would write the toolchain's path into the library, as a place to load code from.
"$CXX" -dumpspecs >"$draft/specs"
# The system's nlohmann/json would bring the system's libc headers with it.
CFLAGS='' CXXFLAGS='' LDFLAGS="-specs=$draft/specs" .venv/bin/pip wheel --no-deps --wheel-dir "$draft" \
  --config-settings cmake.define.CMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON .

rm -f dist/anywarp*.whl
.venv/bin/auditwheel repair --only-plat --plat "manylinux_2_28_$machine" --wheel-dir dist "$draft"/anywarp-*.whl
.venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./compat/cupy ./compat/tilelang
