#!/usr/bin/env bash
# tools/fuzz.sh [SECONDS [READER...]] fuzzes each file reader under ASan and UBSan for so long (default 60).
# It needs the conda route's clang.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

use_toolchain
install_test_packages
build_dir=$root/build-fuzz
configure fuzz
build fuzz_reader
cd "$build_dir"
PYTHONPATH=$root/python python "$root/tests/fuzz/write_seeds.py" corpus
readers=("${@:2}")
[ ${#readers[@]} -gt 0 ] || mapfile -t readers < <(ls corpus)
export UBSAN_OPTIONS=print_stacktrace=1
export LSAN_OPTIONS="suppressions='$root/tests/foreign_leaks.txt':print_suppressions=0"
for reader in "${readers[@]}"; do
  say "Fuzzing the $reader reader; an input that fails is kept in $build_dir"
  READER=$reader tests/fuzz/fuzz_reader "corpus/$reader" "-max_total_time=${1:-60}" "-artifact_prefix=$reader-" \
    -timeout=10 -malloc_limit_mb=256 -verbosity=0 -print_funcs=0 -print_final_stats=1
done
