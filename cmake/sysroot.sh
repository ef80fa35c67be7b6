#!/usr/bin/env bash
# Usage: cmake/sysroot.sh FOLDER PACKAGE...
#
# Unpacks the arm64 builds of those Debian packages, and of all that they depend on, into FOLDER.
# apt reads the host's sources but keeps its state apart, so this needs no root and installs nothing:
# on the host, arm64 glog, gflags or yaml-cpp would replace the host's own.
set -euo pipefail

if (($# < 2)); then
  echo "Usage: $0 FOLDER PACKAGE..." >&2
  exit 2
fi
sysroot=$(realpath -m "$1")
shift
readonly record=scull-packages
if [[ -f $sysroot/$record ]]; then
  [[ $(<"$sysroot/$record") != "$*" ]] || exit 0
elif [[ -e $sysroot ]]; then
  echo "sysroot: $sysroot exists, and this script did not make it" >&2
  exit 1
fi

mkdir -p "$(dirname "$sysroot")"
work=$(mktemp -d "$sysroot.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists/partial,archives/partial,root}
touch "$work/status"

# The host's hooks, which maintain the host's caches, are cleared.
cat >"$work/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Dir::State "$work";
Dir::State::status "$work/status";
Dir::Cache "$work";
END

echo "sysroot: unpacking into $sysroot, for arm64: $*" >&2
# One unreachable source fails the update, although the download may not need it.
apt-get -c "$work/apt.conf" update -qq || true
apt-get -c "$work/apt.conf" install -qq --download-only --no-install-recommends "$@"
# Packages name both /lib and /usr/lib for the same folder.
mkdir -p "$work/root/usr/lib"
ln -s usr/lib "$work/root/lib"
for package in "$work"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$work/root"
done

# An absolute link would lead to the host's file.
find "$work/root" -type l -lname '/*' -print0 | while IFS= read -rd '' link; do
  ln -sfrn "$work/root$(readlink "$link")" "$link"
done

echo "$*" >"$work/root/$record"
rm -rf "$sysroot"
mv "$work/root" "$sysroot"
