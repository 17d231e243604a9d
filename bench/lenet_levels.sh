#!/usr/bin/env bash
# Trains the quickstart recipe in fp32 and at each level of mixed precision. Arguments go to `hookline train`.
set -euo pipefail
source "$(dirname "$0")/../tools/toolchain.sh"

cd "$root"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# report NAME [FLAG...]
report() {
  local start=$SECONDS accuracy
  accuracy=$("$build_dir/bin/hookline" train configs/lenet5_fashion_mnist.json --seed 0 --work-dir "$scratch/$1" "${@:2}" |
    sed -n 's/.*accuracy_top-1: //p')
  printf '%-12s top-1 %.2f%%  %d s\n' "$1" "$accuracy" $((SECONDS - start))
}

report fp32 "$@"
for level in O0 O1 O2 O3; do
  report "$level" --fp16 --cfg-options "optimizer_config.opt_level=$level" "$@"
done
report 'O2 bfloat16' --fp16 --cfg-options optimizer_config.opt_level=O2 optimizer_config.dtype=bfloat16 "$@"
