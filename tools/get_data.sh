#!/usr/bin/env bash
# Puts Fashion-MNIST (Zalando Research, MIT licence) into datasets/fashion-mnist.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

target=$root/datasets/fashion-mnist
installed=usr/share/datasets/fashion-mnist
makers=https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion
# The two sources compress the files differently, so each has its own checksums. The makers publish MD5.
debian_checksums='cc1d090a38ace84dfa1aa66e3ada7c336ef481a96936906477e6dd344da56eaa  t10k-images-idx3-ubyte.gz
8d3605d196f4be44669e46906da9733c8131fef761fdbfec72c424d5222f1a05  t10k-labels-idx1-ubyte.gz
b0564c3eedabfbf835052cff8503ea422014ce006caf5b757f851416ee8300c7  train-images-idx3-ubyte.gz
0ae29f65d86684f32d1b9c85147786c547b9c6aebcaf235f0400a0cce308b056  train-labels-idx1-ubyte.gz'
makers_checksums='8d4fb7e6c68d591d4c3dfef9ec88bf0d  train-images-idx3-ubyte.gz
25c81989df183df01b3e8a0aad5dffbe  train-labels-idx1-ubyte.gz
bef4ecab320f06d8554ea6380940ec79  t10k-images-idx3-ubyte.gz
bb300cfdad3c16e7a12a480ee83cd310  t10k-labels-idx1-ubyte.gz'

is_whole() {
  (cd "$1" && { sha256sum --check --status <<<"$debian_checksums" || md5sum --check --status <<<"$makers_checksums"; }) \
    2>/dev/null
}

# Unpacks the package without installing it, with package lists of its own, so that no root is needed.
fetch_debian_package() {
  local apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache")
  command -v apt-get >/dev/null || return 1
  say "Downloading Debian's dataset-fashion-mnist"
  mkdir -p "$scratch/lists/partial" "$scratch/cache"
  (cd "$scratch" && "${apt[@]}" update && "${apt[@]}" download dataset-fashion-mnist && dpkg-deb -x ./*.deb .) 2>/dev/null
  is_whole "$scratch/$installed"
}

fetch_from_makers() {
  local name
  say "Downloading Fashion-MNIST from $makers"
  mkdir -p "$scratch/$installed"
  while read -r _ name; do
    curl --fail --location --silent --show-error --retry 3 -o "$scratch/$installed/$name" "$makers/$name" || return 1
  done <<<"$makers_checksums"
  is_whole "$scratch/$installed"
}

is_whole "$target" && exit 0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if is_whole "/$installed"; then
  origin=/$installed
elif fetch_debian_package || fetch_from_makers; then
  origin=$scratch/$installed
else
  die "could not get Fashion-MNIST with the right checksums; put its four .gz files into $target"
fi
mkdir -p "$target"
cp "$origin"/*-ubyte.gz "$target"
say "Fashion-MNIST is in $target"
