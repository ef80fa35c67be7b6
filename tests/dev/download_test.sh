#!/usr/bin/env bash
# Checks dev's download of Fashion-MNIST against a mirror on disk. Exit status 77 is a skip.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=cmake/packages.sh
source cmake/packages.sh
# shellcheck source=cmake/fashion_mnist.sh
source cmake/fashion_mnist.sh

data=${SCULL_FASHION_MNIST:-$fashion_mnist} last=train-labels-idx1-ubyte.gz
if [[ ! -f $data/$last ]] || ! command -v curl >/dev/null; then
  echo "needs Fashion-MNIST and curl"
  exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/mirror"
cp "$data"/*.gz "$work/mirror"
SCULL_FASHION_MNIST_URL=file://$work/mirror

# refused WORDS: the download must fail with them, and leave nothing of the last file.
refused() {
  if download_fashion_mnist "$work/copy" 2>"$work/log"; then return 1; fi
  grep -q "$1" "$work/log" && ! compgen -G "$work/copy/$last*"
}

set -x
rm "$work/mirror/$last"
refused "cannot download"
echo other | gzip >"$work/mirror/$last"
refused "wrong checksum"
gzip -dc "$data/$last" | gzip -1 >"$work/mirror/$last" # The packing does not count.
download_fashion_mnist "$work/copy"
diff -r "$work/mirror" "$work/copy"
rm -r "$work/mirror"
download_fashion_mnist "$work/copy" # It has them all, and asks for none.
