#!/bin/sh
# Compiles models' kernels with the oldest ROCm that anywarp supports, and with a recent one. `make test` has only 6.3.
# Both are Debian's packages, unpacked into .toolchains without being installed. Needs Debian's apt and archive keys.
set -eu
cd "$(dirname "$0")/.."
build=$PWD/build
toolchains=${TOOLCHAINS:-$PWD/.toolchains}
models=${MODELS:-Qwen3-0.6B Qwen3.5-9B DeepSeek-V2-Lite}

# unpack FOLDER 'SUITES' PACKAGE...: those packages of the last suite, with all that they need.
unpack() {
  folder=$1 suites=$2
  shift 2
  [ ! -f "$folder/installed" ] || return 0
  rm -rf "$folder"
  mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial" "$folder/root/lib"
  : >"$folder/apt/status"
  for suite in $suites; do echo "deb http://deb.debian.org/debian $suite main"; done >"$folder/apt/sources.list"
  cat >"$folder/apt/apt.conf" <<END
Dir::State::Lists "$folder/apt/lists";
Dir::State::status "$folder/apt/status";
Dir::Cache "$folder/apt";
Dir::Etc::SourceList "$folder/apt/sources.list";
Dir::Etc::SourceParts "/dev/null";
END
  apt-get -c "$folder/apt/apt.conf" -qq update
  apt-get -c "$folder/apt/apt.conf" -qq -y -t "$suite" --download-only --no-install-recommends install "$@"
  for package in "$folder"/apt/archives/*.deb; do dpkg-deb -x "$package" "$folder"; done
  rm -rf "$folder/apt"
  # The root that anywarp sees must not hold their C library, which the system's programs cannot use.
  for library in "$folder"/usr/lib/x86_64-linux-gnu/lib*hip*.so.* "$folder"/usr/lib/x86_64-linux-gnu/libamd_comgr.so.*; do
    ln -s "$library" "$folder/root/lib/"
  done
  touch "$folder/installed"
}

# compile FOLDER ARCH...: these packages need their own dynamic loader, so anywarp-compile is started through it.
compile() {
  folder=$1 libraries=$1/usr/lib/x86_64-linux-gnu
  shift
  cp "$build/libanywarp.so" "$folder/"
  cat >"$folder/anywarp-compile" <<END
#!/bin/sh
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$build/anywarp-compile" "\$@"
END
  chmod +x "$folder/anywarp-compile"
  for arch in "$@"; do
    for model in $models; do
      ANYWARP_LIBRARY=$folder/libanywarp.so ANYWARP_AMD_ROOT=$folder/root ANYWARP_CACHE_DIR=$build/kernel-cache \
        .venv/bin/anywarp compile "bench/shapes/$model.json" --arch "amd:$arch" >"$folder/$arch-$model.txt"
    done
  done
}

unpack "$toolchains/rocm-5.7" trixie libamdhip64-5 libhiprtc-builtins5
unpack "$toolchains/rocm-7" 'sid experimental' libhiprtc7 libhiprtc-builtins7 libamd-comgr3
# shellcheck disable=SC2086
compile "$toolchains/rocm-5.7" ${OLD_ARCHS:-gfx906 gfx90a gfx1030 gfx1100}
# shellcheck disable=SC2086
compile "$toolchains/rocm-7" ${NEW_ARCHS:-gfx942 gfx950 gfx1151 gfx1201}
echo "All compile. The kernels are listed in $toolchains/rocm-*/*.txt."
