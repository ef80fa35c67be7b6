#!/usr/bin/env bash
# Packs a finished build as a relocatable .tar.gz, with the shared libraries that it needs:
#   cmake/archive.sh BUILD_FOLDER
set -euo pipefail

readonly most_bytes=40000000
build=$(realpath "$1")
version=$("$build/bin/scull" --version | grep -om1 '[0-9][0-9.]*')
name=scull-$version-linux-$(uname -m)
root=$build/staging/$name
cd "$(dirname "${BASH_SOURCE[0]}")/.."

rm -rf "$build/staging"
cmake --install "$build" --strip --prefix "$root" >/dev/null
# The static C++ libraries serve only a host that has the very same Abseil and protobuf.
rm "$root"/lib/libscull_*.a "$root"/lib/pkgconfig/scull-cxx.pc
rm -r "$root/lib/cmake"

# The script that checks a machine, with the workloads that it runs.
mkdir -p "$root/share/scull/bench"
cp tools/bench/{*.yaml,check_machine.py,machine_torch.py,torch_models.py,workloads.py} \
  "$root/share/scull/bench/"
ln -s ../share/scull/bench/check_machine.py "$root/bin/scull-check-machine"

mapfile -t binaries < <(find "$root/bin/scull" "$root/lib" -type f \( -name scull -o -name '*.so*' \))

# Every system has glibc and the C++ runtime. Its own must be used, since a GPU's driver is loaded
# into the same process and may need a newer one than ours.
is_the_systems() {
  [[ $1 =~ /(ld-linux[^/]*|lib(c|m|dl|rt|resolv|pthread|gcc_s|stdc\+\+))\.so[^/]*$ ]]
}

# Copies the library, and the licence of the Debian package that it comes from.
carry() {
  local library=$1 real package
  real=$(realpath "$library")
  cp "$real" "$root/lib/runtime/${library##*/}"
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --set-rpath '$ORIGIN' "$root/lib/runtime/${library##*/}"
  package=$(dpkg-query -S "*/${real##*/}" | sed -n '1s/:.*//p')
  cp -L "/usr/share/doc/$package/copyright" "$root/share/doc/scull/licences/$package"
}

# This is loaded at run time, and brings libcrypto. The machine's own libcurl would not do, since it
# may need a newer libcrypto than the one that libzip has loaded from here.
libcurl=$(pkg-config --variable=libdir libcurl)/libcurl.so.4

mkdir -p "$root/lib/runtime" "$root/share/doc/scull/licences"
while read -r library; do
  if [[ $library == */libmpi* ]]; then
    echo "archive: the build has MPI, which must be the machine's own" >&2
    exit 1
  fi
  is_the_systems "$library" || carry "$library"
done < <(ldd "${binaries[@]}" "$libcurl" | awk '$2 == "=>" { print $3 }' | sort -u)
carry "$libcurl"
carry "$(pkg-config --variable=libdir oniguruma)/libonig.so.5" # It is loaded at run time.
cp -L /usr/share/doc/libexpat1/copyright "$root/share/doc/scull/licences/libexpat1" # It is linked in.
# Those files only name the common licences.
cp -rL /usr/share/common-licenses "$root/share/doc/scull/licences/"

for binary in "${binaries[@]}"; do
  path=\$ORIGIN/$(realpath --relative-to="${binary%/*}" "$root/lib/runtime")
  case $binary in
    */libscull.so*) path+=:\$ORIGIN/scull ;; # That is how it finds the plug-ins.
    */libscull_cuda.so) path+=:/usr/local/cuda/lib64 ;;
  esac
  patchelf --set-rpath "$path" "$binary"
done

mkdir -p out
tar --create --gzip --file "out/$name.tar.gz" --directory "$build/staging" \
  --sort=name --owner=0 --group=0 --numeric-owner "$name"
bytes=$(stat --format=%s "out/$name.tar.gz")
if ((bytes > most_bytes)); then
  echo "archive: out/$name.tar.gz has $bytes bytes, and may have $most_bytes" >&2
  exit 1
fi
echo "out/$name.tar.gz"
