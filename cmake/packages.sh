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
build   libonig-dev            <oniguruma.h>
build   libuchardet-dev        <uchardet/uchardet.h>
build   libexpat1-dev          <expat.h>
build   libwebp-dev            <webp/decode.h>
build   libcurl4-openssl-dev   <curl/curl.h>
build   libssl-dev             <openssl/evp.h>
build   libboost-dev           <boost/beast/http/parser.hpp>
tests   libgtest-dev           <gtest/gtest.h>
tests   libgmock-dev           <gmock/gmock.h>
tests   ocl-icd-opencl-dev     <CL/cl.h>
tests   opencl-c-headers       <CL/cl.h>
tests   libclblast-dev         <clblast.h>
tests   pocl-opencl-icd        /etc/OpenCL/vendors
tests   libopenmpi-dev         mpicxx
tests   openmpi-bin            mpirun
shells  zsh                    zsh
shells  fish                   fish
mpi     libopenmpi-dev         mpicxx
mpi     openmpi-bin            mpirun
cases   libonnx-testdata       /usr/share/libonnx-testdata
grind   oclgrind               oclgrind
data    dataset-fashion-mnist  $fashion_mnist
words   wordnet-base           /usr/share/wordnet/data.noun
stamps  tuxpaint-stamps-default /usr/share/tuxpaint/stamps/animals
lint    git                    git
lint    clang-format-19        clang-format-19
lint    clang-tidy-22          clang-tidy-22
lint    shellcheck             shellcheck
fuzz    clang-19               clang++-19
fuzz    libclang-rt-19-dev     clang++-19
races   dpkg-dev               dpkg-source
arm     g++-aarch64-linux-gnu  aarch64-linux-gnu-g++
arm     qemu-user              qemu-aarch64
deb     dpkg-dev               dpkg-shlibdeps
deb     file                   file
deb     git                    git
deb     libonnx-dev            <onnx/onnx_pb.h>
archive patchelf               patchelf
clean   mmdebstrap             mmdebstrap
timing  time                   time
load    wrk                    wrk
curl    curl                   curl
guides  curl                   curl
guides  jq                     jq
guides  make                   make
python  python3-venv           python3
END
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# Set once require_conda has put its environment first on the path.
in_conda=

installs_with_apt() { [[ -z $in_conda ]] && has_apt && { ((EUID == 0)) || command -v sudo >/dev/null; }; }

is_installed() {
  local package=$1 probe=$2
  # pkgconf may stand in for pkg-config, and installing libboost-dev would remove a newer Boost.
  if has_apt && [[ $package != pkg-config && $package != libboost-dev ]]; then
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]]
  elif [[ $probe == '<'* ]]; then
    printf '#if !__has_include(%s)\n#error\n#endif\n' "$probe" |
      "${CXX:-c++}" -x c++ -E - >/dev/null 2>&1
  else
    [[ $probe == /* && -e $probe ]] || command -v "$probe" >/dev/null
  fi
}

# missing_packages GROUP...: prints one on each line.
missing_packages() {
  local group package probe
  while read -r group package probe; do
    if [[ " $* " == *" $group "* ]] && ! is_installed "$package" "$probe"; then echo "$package"; fi
  done < <(package_table)
}

# require GROUP...: installs the packages of those groups that are missing.
require() {
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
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
    apt-get install -y -qq --no-install-recommends "${missing[@]}" && return
  echo "dev: apt-get failed; SCULL_CONDA=1 ./dev demo, build or test needs neither it nor root" >&2
  exit 1
}

conda_tool() { type -P micromamba || type -P mamba || type -P conda; }

# require_conda FOLDER: makes environment.yml's environment there, and builds with it from now on.
require_conda() {
  local prefix=$1 tool
  # The copy is made last, so that an install that was cut short starts again.
  if [[ ! -f $prefix/environment.yml || $(<"$prefix/environment.yml") != "$(<environment.yml)" ]]; then
    if ! tool=$(conda_tool); then
      echo "dev: environment.yml needs micromamba, mamba or conda, and none is on the path" >&2
      exit 1
    fi
    echo "dev: installing environment.yml from conda-forge with $tool into $prefix" >&2
    rm -rf "$prefix"
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$tool" env create --quiet --prefix "$prefix" --file environment.yml >&2
    cp environment.yml "$prefix/"
  fi
  # Another environment's flags, or the system's compiler, would mix other libraries in.
  unset CFLAGS CPPFLAGS CXXFLAGS LDFLAGS PKG_CONFIG_PATH PREFIX
  export PATH=$prefix/bin:$PATH CONDA_PREFIX=$prefix CMAKE_PREFIX_PATH=$prefix \
    CC=$prefix/bin/clang CXX=$prefix/bin/clang++
  in_conda=1
}

# require_arrow FOLDER: installs Apache Arrow there from conda-forge, since Debian has none. Only the
# program that reads Parquet is built against it. Fails if there is no tool to install it with.
require_arrow() {
  local prefix=$1 tool
  [[ ! -f $prefix/include/parquet/arrow/reader.h ]] || return 0
  if ! tool=$(conda_tool); then
    echo "dev: Apache Arrow needs micromamba, mamba or conda, and none is on the path" >&2
    return 1
  fi
  echo "dev: installing libparquet from conda-forge with $tool into $prefix" >&2
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    'libparquet=25' >&2
}

# require_conll2000 FOLDER: puts the CoNLL-2000 chunking corpus there. It comes in conda-forge's
# nltk_data, a download of 500 MB, of which nothing else is kept.
require_conll2000() {
  local folder=$1 scratch=$1.partial tool
  [[ ! -d $folder ]] || return 0
  if ! tool=$(conda_tool); then
    echo "dev: CoNLL-2000 needs micromamba, mamba or conda, and none is on the path" >&2
    return 1
  fi
  echo "dev: taking CoNLL-2000 from conda-forge's nltk_data with $tool into $folder" >&2
  rm -rf "$scratch"
  CONDA_PKGS_DIRS=$scratch/packages "$tool" create --yes --quiet --prefix "$scratch/prefix" \
    --no-deps --override-channels --channel conda-forge nltk_data=2022.05.27 >&2 &&
    mv "$scratch/prefix/lib/nltk_data/corpora/conll2000" "$folder" &&
    rm -rf "$scratch"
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
