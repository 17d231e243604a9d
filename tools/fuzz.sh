#!/usr/bin/env bash
# Fuzzes each file reader under ASan and UBSan for so many seconds (default 60). It needs the conda route's clang.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

use_toolchain
build_dir=$root/build-fuzz
configure fuzz
readers=(pickle pth safetensors npy idx)
build "${readers[@]/#/fuzz_}"
cd "$build_dir"
python "$root/tests/fuzz/write_seeds.py" corpus
for reader in "${readers[@]}"; do
  say "Fuzzing the $reader reader; an input that fails is kept in $build_dir"
  "tests/fuzz/fuzz_$reader" "corpus/$reader" "-max_total_time=${1:-60}" -timeout=10 -malloc_limit_mb=256 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1
done
