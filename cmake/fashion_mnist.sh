# shellcheck shell=bash
# Where the demo and the tests get Fashion-MNIST. `dev` sources this after packages.sh.

# The SHA-256 of each file once it is unpacked, because Debian and the publisher pack it differently.
fashion_mnist_table() {
  cat <<'END'
t10k-images-idx3-ubyte   5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
t10k-labels-idx1-ubyte   0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
train-images-idx3-ubyte  c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
train-labels-idx1-ubyte  bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
END
}

# download URL FILE
download() {
  if command -v curl >/dev/null; then
    curl --fail --location --silent --show-error --retry 2 --connect-timeout 20 -o "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --no-verbose --tries=3 --timeout=20 -O "$2" "$1"
  else
    echo "dev: there is neither curl nor wget here" >&2
    return 1
  fi
}

# download_fashion_mnist FOLDER: adds the files that it lacks. None gets its name unchecked.
download_fashion_mnist() {
  local publisher=https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion
  local name sum file url part fault
  while read -r name sum; do
    file=$1/$name.gz url=${SCULL_FASHION_MNIST_URL:-$publisher}/$name.gz part=$file.$$.part
    [[ -f $file ]] && continue
    echo "dev: downloading $url into $1" >&2
    if ! { mkdir -p "$1" && download "$url" "$part"; }; then
      fault="cannot download $url"
    elif [[ $(gzip -dc "$part" 2>/dev/null | sha256sum) != "$sum "* ]]; then
      fault="$url has the wrong checksum"
    else
      mv "$part" "$file" && continue
      fault="cannot write $file"
    fi
    rm -f "$part"
    echo "dev: $fault; set SCULL_FASHION_MNIST to a folder that holds Fashion-MNIST," \
      "or SCULL_FASHION_MNIST_URL to a mirror" >&2
    return 1
  done < <(fashion_mnist_table)
}

# require_fashion_mnist FOLDER: exports SCULL_FASHION_MNIST. Unless the user has set it, that is
# Debian's copy, or FOLDER where Debian's cannot be had.
require_fashion_mnist() {
  if [[ -z ${SCULL_FASHION_MNIST:-} ]]; then
    if installs_with_apt; then require data; fi
    SCULL_FASHION_MNIST=$1
    [[ ! -d ${fashion_mnist:?} ]] || SCULL_FASHION_MNIST=$fashion_mnist
  fi
  [[ $SCULL_FASHION_MNIST == /* ]] || SCULL_FASHION_MNIST=$PWD/$SCULL_FASHION_MNIST
  export SCULL_FASHION_MNIST
  download_fashion_mnist "$SCULL_FASHION_MNIST"
}
