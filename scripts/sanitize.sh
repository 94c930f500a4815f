#!/usr/bin/env bash
# The C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer. Shares the kernel cache of `make test`.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DANYWARP_BUILD_TESTS=ON -DANYWARP_SANITIZE=ON \
  -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS_SANITIZE="-Og -g1"
cmake --build build/sanitize
export ANYWARP_CACHE_DIR=$PWD/build/kernel-cache
# Only the host's code is sanitized. These profiles take it down the same paths as gfx928, gfx906 and sm_90 do.
[ -n "${ANYWARP_TEST_FULL:-}" ] || export GTEST_FILTER='-*/sim_gfx942:*/sim_gfx1100:*/sim_gfx1201:*/sim_ivcore11:*/sim_mp_22'
scripts/with_compilers.sh scripts/ctest_shards.sh build/sanitize "$(nproc)"
