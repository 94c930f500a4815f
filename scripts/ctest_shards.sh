#!/bin/sh
# `ctest_shards.sh BUILD_FOLDER JOBS` runs a build's tests as that many GoogleTest shards at once.
set -eu
export GTEST_TOTAL_SHARDS="$2"

# ctest keeps its logs in the folder where it starts, so each shard gets one.
rm -rf "$1/shards"
shards=$(seq 0 $(($2 - 1)))
for shard in $shards; do
  mkdir -p "$1/shards/$shard"
  echo 'subdirs(../..)' >"$1/shards/$shard/CTestTestfile.cmake"
done
echo "$shards" | xargs -P 0 -I @SHARD@ env GTEST_SHARD_INDEX=@SHARD@ \
  ctest --test-dir "$1/shards/@SHARD@" --output-on-failure --no-tests=error

# ctest counts programs, so alone it would not show that a test was skipped.
grep --no-filename -E '^\[ +(PASSED|SKIPPED) +\]' "$1"/shards/*/Testing/Temporary/LastTest.log
