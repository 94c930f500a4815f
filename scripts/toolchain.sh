#!/bin/sh
# `toolchain.sh NAME` installs one set of conda-forge's packages into .toolchains/NAME, unless it is there already.
set -eu
cd "$(dirname "$0")/.."

case $1 in
  # AMD's kernel compiler, which needs no card.
  rocm) packages="hip-runtime-amd=6.3.3" ;;
  # A disassembler that knows the same chips.
  llvm) packages="llvm-tools=19" ;;
  # Debian 12's cannot parse the standard ranges, and those before 22 spend most of their time in system headers.
  # clang-22 holds the compiler's own headers; an unpinned libclang13 would bring a second LLVM.
  clang-tidy) packages="clang-tools=22.1 clang-22=22.1 libclang13=22.1" ;;
  # The chat page's linter, which needs no Node.
  biome) packages="biome=2.4" ;;
  # A compiler that builds against glibc 2.28, and what auditwheel needs.
  manylinux)
    platform=linux-$(uname -m | sed s/x86_//)
    packages="gxx_impl_$platform=12 sysroot_$platform=2.28 patchelf"
    ;;
  # Unlike the system's, these also run on that glibc.
  python3.*) packages="python=${1#python}" ;;
  *) echo "error: There is no toolchain named $1." >&2 && exit 2 ;;
esac

# conda writes the folder's path into some of its files, so a checkout that has moved needs a new one.
folder=$PWD/.toolchains/$1
wanted="$packages in $folder"
[ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || exit 0

if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "Installing $packages from conda-forge needs micromamba, mamba or conda on PATH." >&2
  exit 1
fi
echo "Installing $packages into .toolchains/$1"
# A folder that exists is taken to be whole.
rm -rf "$folder"
trap 'rm -rf "$folder"' EXIT
trap 'exit 1' HUP INT TERM
# shellcheck disable=SC2086
"$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge $packages
echo "$wanted" >"$folder/installed"
trap - EXIT
