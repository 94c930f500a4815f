#!/usr/bin/env bash
# The C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer. Shares the kernel cache of `make test`.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DANYWARP_BUILD_TESTS=ON -DANYWARP_SANITIZE=ON \
  -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS_SANITIZE="-Og -g1"
cmake --build build/sanitize
export ANYWARP_CACHE_DIR=$PWD/build/kernel-cache
scripts/with_compilers.sh scripts/ctest_shards.sh build/sanitize "$(nproc)"
