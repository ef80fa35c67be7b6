#!/usr/bin/env bash
# Checks, in a temporary folder outside the checkout, each way to take Scull. Not among the default
# tests: it takes minutes, and `deb` installs the package on this machine for a while.
set -euo pipefail

usage() {
  cat <<'END'
Usage: tests/package/check.sh [CHECK...]     (by default all of them)

  prefix  cmake --install, moved elsewhere: the command, find_package and pkg-config, from C++ and C
  onnx    a host that links its own protobuf and ONNX
  deb     installs the .deb with apt-get (as root, or with sudo), checks as `prefix` does, removes it
  fetch   FetchContent of this repository's last commit, unoptimised and without the optional parts
END
}

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../..")
readonly build=$root/build data=/usr/share/datasets/fashion-mnist
as_root=()
((EUID == 0)) || as_root=(sudo)
unset SCULL_PLUGIN_PATH LD_LIBRARY_PATH

say() { echo "package: $*" >&2; }
fail() {
  say "$@"
  exit 1
}

# Shows the command's output only if it fails.
quietly() {
  "$@" >"$work/log" 2>&1 && return
  tail -n 40 "$work/log" >&2
  fail "failed: $*"
}

build_scull() {
  [[ -f $build/build.ninja ]] || quietly cmake -S "$root" --preset release -DSCULL_BUILD_TESTS=OFF
  cmake --build "$build" --target scull scull_c
}

# Leaves an installation in $work/prefix, which is not where it was installed.
install_scull() {
  [[ ! -d $work/prefix ]] || return 0
  build_scull
  quietly cmake --install "$build" --prefix "$work/first"
  mv "$work/first" "$work/prefix"
}

# build_host PROJECT FOLDER CMAKE_ARGUMENT...
build_host() {
  quietly cmake -S "$work/hosts/$1" -B "$2" -G Ninja "${@:3}"
  quietly cmake --build "$2"
}

# run_host LABEL DEVICE COMMAND...: the command must succeed, and name DEVICE unless that is empty.
run_host() {
  local label=$1 device=$2
  quietly "${@:3}"
  [[ -z $device ]] || grep -q "^device $device" "$work/log" ||
    fail "$label: the plug-in $device was not found"
  say "$label: $(head -n 1 "$work/log")${device:+; found the $device plug-in}"
}

check_command() {
  local prefix=$1 out=$2 scull=$1/bin/scull
  quietly "$scull" train "$prefix/share/scull/examples/lenet/lenet.yaml" run.model_dir="$out" \
    run.max_steps=300
  quietly "$scull" predict "$out/export/best" --input="$data/t10k-images-idx3-ubyte.gz" \
    --output="$out/predictions.csv"
  local right
  right=$(paste -d, <(gzip -dc "$data/t10k-labels-idx1-ubyte.gz" | od -An -v -j8 -tu1 -w1) \
    <(tail -n +2 "$out/predictions.csv") | awk -F, '$1 == $3 { ++n } END { print n + 0 }')
  ((right > 7000)) || fail "$scull predicts only $right of 10000 test images rightly"
  say "$scull: $right of 10000 test images are right"

  quietly "$scull" quantize "$out/export/best" "$out/int8" --calibration="$out/config.yaml"
  quietly "$scull" bundle "$out/int8" "$out/lenet" --only=class
  quietly "${CC:-cc}" -std=c99 "$work/hosts/classify.c" -I"$out/lenet" -L"$out/lenet" -llenet \
    -lstdc++ -lm -o "$out/classify"
  gzip -dc "$data/t10k-images-idx3-ubyte.gz" | "$out/classify" >"$out/bundled"
  "$scull" predict "$out/int8" --input="$data/t10k-images-idx3-ubyte.gz" | tail -n +2 | cut -d, -f2 |
    cmp - "$out/bundled" || fail "the bundle's classes are not the int8 model's"
  say "$scull: a bundle of its int8 form gives the same classes"
}

# check_installation NAME PREFIX: nothing is told where /usr is.
check_installation() {
  local name=$1 prefix=$2 out=$work/$1-out device='' flags
  mkdir "$out"
  if [[ $prefix != /usr ]]; then
    local -x CMAKE_PREFIX_PATH=$prefix PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  fi
  [[ ! -f $build/lib/scull/libscull_opencl.so ]] || device=opencl
  check_command "$prefix" "$out/command"
  local model=$out/command/export/best

  build_host cxx "$out/cxx"
  run_host "$name, find_package, C++" "$device" "$out/cxx/main_job" "$data" "$out/found"
  build_host c "$out/c"
  run_host "$name, find_package, C" "" "$out/c/predict" "$model" "${device:-cpu}"

  read -ra flags < <(pkg-config --cflags --libs scull-cxx)
  quietly "${CXX:-c++}" -std=c++20 "$work/hosts/cxx/main_job.cc" "${flags[@]}" -o "$out/main_job"
  run_host "$name, pkg-config, C++" "$device" "$out/main_job" "$data" "$out/configured"
  read -ra flags < <(pkg-config --cflags --libs scull)
  [[ $prefix == /usr ]] || flags+=("-Wl,-rpath,$prefix/lib")
  quietly "${CC:-cc}" -std=c99 "$work/hosts/c/predict.c" "${flags[@]}" -o "$out/predict"
  run_host "$name, pkg-config, C" "" "$out/predict" "$model" "${device:-cpu}"
}

check_prefix() {
  install_scull
  check_installation prefix "$work/prefix"
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags scull-cxx)
  find "$work/prefix/include" -name '*.h' -printf '#include "%P"\n' >"$work/headers.cc"
  quietly "${CXX:-c++}" -std=c++20 -fsyntax-only "${flags[@]}" "$work/headers.cc"
  say "prefix: the $(wc -l <"$work/headers.cc") installed headers compile"
}

check_onnx() {
  install_scull
  build_host onnx_host "$work/onnx" -DCMAKE_PREFIX_PATH="$work/prefix"
  run_host onnx "" "$work/onnx/onnx_host" "$work/onnx"
}

# This machine has every package that the build needs, so a host that builds here proves little.
# Each library and CMake package that the host in FOLDER used must be one that the .deb brings.
check_dependencies() {
  local brought file owner count=0
  brought=$(apt-cache depends --recurse --installed --important scull | grep -v '^ ')
  while read -r file; do
    owner=$(dpkg-query -S "$file" 2>/dev/null || dpkg-query -S "$(realpath "$file")")
    grep -qxF "${owner%%[:,]*}" <<<"$brought" || fail "the .deb does not depend on $owner"
    ((++count))
  done < <(
    sed -n 's/^[A-Za-z_-]*_DIR:PATH=\(.*\/cmake\/.*\)/\1/p' "$1/CMakeCache.txt"
    ninja -C "$1" -t commands | grep -o '/usr/lib/[^ ]*\.so[.0-9]*' | sort -u
  )
  ((count > 0)) || fail "found nothing that the host links"
  say "deb: its dependencies hold all $count libraries and CMake packages that the host used"
}

check_deb() {
  ! dpkg-query -s scull &>/dev/null || fail "a package called scull is installed; remove it first"
  build_scull
  quietly cpack --config "$build/CPackConfig.cmake" -B "$work/cpack"
  local deb=("$work"/cpack/scull_*.deb)
  say "installing ${deb[0]##*/} ($(stat -c %s "${deb[0]}") bytes) until this check ends"
  is_installed=true
  quietly "${as_root[@]}" apt-get install -y --no-install-recommends --no-remove "${deb[0]}"
  check_installation deb /usr
  check_dependencies "$work/deb-out/cxx"
  remove_deb
}

remove_deb() {
  if $is_installed; then "${as_root[@]}" dpkg --purge scull >/dev/null; fi
  is_installed=false
}

check_fetch() {
  local arguments=(-DSCULL_WITH_{IMAGE_CODECS,IMPORTERS,MPI,OPENCL,PARQUET,WORKBOOKS}"=OFF" -DSCULL_PRECOMPILE=ON)
  if command -v ccache >/dev/null; then
    arguments+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
    local -x CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros
  fi
  say "fetch: building Scull inside a host"
  build_host cxx "$work/fetch" -DSCULL_URL="file://$root" \
    -DSCULL_TAG="$(git -C "$root" rev-parse HEAD)" -DCMAKE_CXX_FLAGS=-O0 "${arguments[@]}"
  run_host fetch "" "$work/fetch/main_job" "$data" "$work/fetched"
  quietly cmake --install "$work/fetch" --prefix "$work/fetch-prefix"
  [[ ! -e $work/fetch-prefix ]] || fail "the host's installation holds files of Scull's"
}

(($#)) || set -- prefix onnx deb fetch
for check; do
  [[ $check =~ ^(prefix|onnx|deb|fetch)$ ]] && continue
  usage >&2
  exit 2
done
[[ -d $data ]] || fail "there is no $data; install dataset-fashion-mnist"

work=$(mktemp -d)
is_installed=false
trap 'remove_deb; rm -rf "$work"' EXIT
cp -r "$here" "$work/hosts"
cd "$work"
export POCL_CACHE_DIR=$work/pocl
for check; do "check_$check"; done
say "passed: $*"
