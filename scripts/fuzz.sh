#!/usr/bin/env bash
# Fuzzes the GGUF and safetensors readers side by side, under AddressSanitizer and UndefinedBehaviorSanitizer.
#   fuzz.sh          a fixed number of inputs from a fixed seed, as CI does
#   fuzz.sh SECONDS  for that long, going on from the inputs that earlier runs found
# An input that breaks a reader is left in build/fuzz. To repeat it: build/fuzz/*/FORMAT_fuzzer FILE
set -euo pipefail
cd "$(dirname "$0")/.."

if [ $# = 0 ]; then
  build=build/fuzz/short optimise=-O0 limits=(-seed=1 -runs=1000) # here compiling takes longer than fuzzing
  rm -rf $build/corpus
else
  build=build/fuzz/long optimise=-O1 limits=("-max_total_time=$1")
fi

scripts/setup.sh fuzz
cmake -S tests/fuzz -B $build -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS=$optimise
cmake --build $build
PYTHONPATH=tests/python .venv/bin/python tests/fuzz/make_seeds.py $build/corpus

fuzz() {
  if $build/"$1"_fuzzer "${limits[@]}" -max_len=16384 -timeout=20 -malloc_limit_mb=100 -print_final_stats=1 \
    -artifact_prefix="build/fuzz/$1-" "$build/corpus/$1" >"$build/$1.log" 2>&1; then
    echo "$1: $(grep '^Done' "$build/$1.log"), no finding"
  else
    tail -n 60 "$build/$1.log"
    return 1
  fi
}

fuzz gguf &
status=0
fuzz safetensors || status=1
wait $! || status=1
exit $status
