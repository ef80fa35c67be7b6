# shellcheck shell=bash
# What Scull needs installed, and its installation. `dev` sources this.

readonly fashion_mnist=/usr/share/datasets/fashion-mnist

# Each line holds a group, an apt package, and how to find it without apt: a program, a <header>,
# or a path.
package_table() {
  cat <<END
build   g++                    ${CXX:-c++}
build   cmake                  cmake
build   ninja-build            ninja
build   pkg-config             pkg-config
build   ccache                 ccache
build   libprotobuf-dev        <google/protobuf/message.h>
build   protobuf-compiler      protoc
build   libabsl-dev            <absl/status/status.h>
build   libgoogle-glog-dev     <glog/logging.h>
build   libgflags-dev          <gflags/gflags.h>
build   libtbb-dev             <tbb/task_group.h>
build   libhwy-dev             <hwy/highway.h>
build   libyaml-cpp-dev        <yaml-cpp/yaml.h>
build   nlohmann-json3-dev     <nlohmann/json.hpp>
build   libxxhash-dev          <xxhash.h>
build   zlib1g-dev             <zlib.h>
build   libzip-dev             <zip.h>
build   libjpeg-dev            <jpeglib.h>
build   libpng-dev             <png.h>
build   libexif-dev            <libexif/exif-data.h>
build   libutf8proc-dev        <utf8proc.h>
tests   libgtest-dev           <gtest/gtest.h>
tests   libgmock-dev           <gmock/gmock.h>
tests   libonnx-testdata       /usr/share/libonnx-testdata
tests   ocl-icd-opencl-dev     <CL/cl.h>
tests   opencl-c-headers       <CL/cl.h>
tests   libclblast-dev         <clblast.h>
tests   pocl-opencl-icd        /etc/OpenCL/vendors
tests   libopenmpi-dev         mpicxx
tests   openmpi-bin            mpirun
grind   oclgrind               oclgrind
data    dataset-fashion-mnist  $fashion_mnist
words   wordnet-base           /usr/share/wordnet/data.noun
lint    git                    git
lint    clang-format-19        clang-format-19
lint    clang-tidy-19          clang-tidy-19
lint    shellcheck             shellcheck
fuzz    clang-19               clang++-19
fuzz    libclang-rt-19-dev     clang++-19
timing  time                   time
python  python3-venv           python3
END
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

is_installed() {
  local package=$1 probe=$2
  if has_apt && [[ $package != pkg-config ]]; then # pkgconf may provide that one.
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]]
  elif [[ $probe == '<'* ]]; then
    printf '#if !__has_include(%s)\n#error\n#endif\n' "$probe" |
      "${CXX:-c++}" -x c++ -E - >/dev/null 2>&1
  else
    [[ $probe == /* && -e $probe ]] || command -v "$probe" >/dev/null
  fi
}

# require GROUP...: installs the packages of those groups that are missing.
require() {
  local group package probe missing=() as_root=()
  while read -r group package probe; do
    if [[ " $* " == *" $group "* ]] && ! is_installed "$package" "$probe"; then
      missing+=("$package")
    fi
  done < <(package_table)
  ((${#missing[@]})) || return 0

  if ! has_apt; then
    echo "dev: there is no apt here; install your system's equivalents of: ${missing[*]}" >&2
    exit 1
  fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "dev: there is no sudo here; as root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "dev: installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
  # One unreachable source fails the update, although the install may not need it.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# require_venv FOLDER PACKAGE...: makes a Python environment that has those packages.
require_venv() {
  local venv=$1
  shift
  "$venv/bin/python" -c 'import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))' \
    "$@" 2>/dev/null && return
  echo "dev: installing with pip into $venv: $*" >&2
  python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet "$@"
}
