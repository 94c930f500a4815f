#!/bin/sh
# Installs what is missing: system packages (Debian and Ubuntu), then .venv, then .toolchains.
#   setup.sh run      to build and run
#   setup.sh dev      also for the tests
#   setup.sh lint     also for the linters
#   setup.sh fuzz     also for the fuzzers
#   setup.sh aarch64  to cross-compile the C++ tests and run them
#   setup.sh release  to build the wheel
set -eu
cd "$(dirname "$0")/.."
purpose=${1:-run}
python=${PYTHON:-python3}

fail() {
  echo "error: $*" >&2
  exit 1
}

has_program() { command -v "$1" >/dev/null; }
has_header() { echo "#include <$1>" | ${CXX:-c++} -std=c++20 -x c++ -M - >/dev/null 2>&1; }
has_fuzzer_runtime() { ls "$(clang++ --print-runtime-dir 2>/dev/null)"/libclang_rt.fuzzer* >/dev/null 2>&1; }

missing_packages() {
  has_program "${CXX:-c++}" || echo g++
  has_program cmake || echo cmake
  has_program ninja || echo ninja-build
  [ -x .venv/bin/pip ] || "$python" -c 'import ensurepip' 2>/dev/null || echo python3-venv
  has_header nlohmann/json_fwd.hpp || echo nlohmann-json3-dev
  [ "$purpose" != lint ] || has_program clang-format || echo clang-format
  [ "$purpose" != dev ] || has_program chromium || ! grep -qs '^ID=debian' /etc/os-release || echo chromium
  # Moore Threads' compiler is clang 14. Its test is skipped on systems that no longer have that.
  [ "$purpose" != dev ] || has_program clang-14 || ! apt-cache show clang-14 >/dev/null 2>&1 || echo clang-14
  [ "$purpose" != dev ] || has_program mpiexec || echo mpich
  [ "$purpose" != dev ] || PATH=$PATH:/sbin has_program ip || echo iproute2
  if [ "$purpose" = fuzz ]; then
    has_program clang++ || echo clang
    has_fuzzer_runtime || echo libclang-rt-dev
  fi
  if [ "$purpose" = aarch64 ]; then
    has_program aarch64-linux-gnu-g++ || echo g++-aarch64-linux-gnu
    has_program qemu-aarch64 || echo qemu-user
    [ -d /usr/src/googletest ] || echo googletest
  fi
  if [ "$purpose" != run ] && [ "$purpose" != release ]; then
    has_header gtest/gtest_prod.h || echo libgtest-dev
    has_header gmock/gmock.h || echo libgmock-dev
    has_header simde/simde-arch.h || echo libsimde-dev
  fi
}

packages=$(missing_packages | xargs)
if [ -n "$packages" ]; then
  has_program apt-get || fail "Install your system's equivalents of these Debian packages, then try again: $packages"
  as_root=
  if [ "$(id -u)" != 0 ]; then
    has_program sudo || fail "Ask an administrator to run: apt-get install $packages"
    as_root=sudo
  fi
  echo "Installing $packages"
  $as_root apt-get update -qq || echo "The package lists could not all be updated; going on with those we have."
  # shellcheck disable=SC2086
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ca-certificates $packages
fi

# The first line of pip's script fails once the checkout has moved or its Python has gone.
if ! .venv/bin/pip --version >/dev/null 2>&1; then
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "anywarp needs Python 3.10 or later. Name one with PYTHON=, as in: make run PYTHON=python3.11"
  "$python" -m venv --clear .venv
fi

# Installs the package and an extra, unless that was done since pyproject.toml last changed.
# No C++ is built here: in a checkout, the package finds the library in build/.
install() {
  stamp=.venv/installed-${1:-base}
  if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing Python packages${1:+ for $1} into .venv"
    SKBUILD_WHEEL_CMAKE=false .venv/bin/pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
    cp pyproject.toml "$stamp"
  fi
}

has_library() { PATH=$PATH:/sbin ldconfig -p 2>/dev/null | grep -q "$1"; }

case $purpose in
  run) install "" ;;
  dev | lint | fuzz) install dev ;;
  release) install release ;;
esac
if has_library 'libcuda\.so\.1' && has_program nvidia-smi && ! { has_library libnvrtc && has_library libcublas; }; then
  install nvidia
fi

if [ "$purpose" = dev ] && [ "$(uname -m)" = x86_64 ]; then
  scripts/toolchain.sh rocm || echo "note: Going on without AMD's compiler, so the test that needs it will be skipped."
fi
[ "$purpose" != lint ] || scripts/toolchain.sh clang-tidy
[ "$purpose" != lint ] || scripts/toolchain.sh biome
[ "$purpose" != release ] || scripts/toolchain.sh manylinux
