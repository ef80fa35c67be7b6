#!/usr/bin/env bash
# Unpacks the archive in a minimal Debian root, and there trains LeNet, predicts, loads each plug-in
# and the C library. It needs root, for chroot: check_archive.sh ARCHIVE CACHE_FOLDER
set -euo pipefail

archive=$(realpath "$1")
readonly data=/usr/share/datasets/fashion-mnist clean=$2/clean-debian

if [[ ! -f $clean.done ]]; then
  rm -rf "$clean"
  # shellcheck source=/dev/null
  release=$(source /etc/os-release && echo "$VERSION_CODENAME")
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | sed -n 1p)
  mmdebstrap --quiet --variant=minbase "$release" "$clean" "${mirror:?apt has no source for $release}"
  touch "$clean.done"
fi

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
cp -a "$clean/." "$root"
mkdir -p "$root/opt/moved scull" "$root$data"
tar -xzf "$archive" --strip-components=1 -C "$root/opt/moved scull"
cp "$data"/* "$root$data"

# The command finds its own folder through /proc.
# shellcheck disable=SC2016 # The inner shells expand their own variables.
unshare --mount bash -c 'mount --rbind /proc "$0/proc" && exec chroot "$0" env -i bash -euc "$1"' "$root" '
  export PATH="/opt/moved scull/bin:/usr/bin" && cd "/opt/moved scull"
  scull train share/scull/examples/lenet/lenet.yaml run.model_dir=/tmp/lenet run.max_steps=300
  scull predict /tmp/lenet/export/final --output=/tmp/predictions.csv \
    --input=/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
  test "$(wc -l </tmp/predictions.csv)" = 10001
  scull devices
  if ldd lib/libscull.so lib/scull/*.so lib/runtime/libcurl.so.4 | grep "not found"; then exit 1; fi'
echo "The archive works in a clean Debian root."
