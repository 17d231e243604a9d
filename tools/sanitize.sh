#!/usr/bin/env bash
# tools/sanitize.sh address|thread [CTEST OPTION...] runs the tests under ASan and UBSan, or under TSan.
# It needs the conda route's clang.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

case ${1:-} in
  address) build_dir=$root/build-fuzz options=(fuzz) ;; # One build serves this and tools/fuzz.sh.
  thread) build_dir=$root/build-thread options=(release -DHOOKLINE_SANITIZE=thread) ;;
  *) die "usage: tools/sanitize.sh address|thread [CTEST OPTION...]" ;;
esac
use_toolchain
install_dashboards
install_test_packages
configure "${options[@]}"
build hookline_tests
"$root/tools/get_data.sh"

export UBSAN_OPTIONS=print_stacktrace=1
export LSAN_OPTIONS="suppressions='$root/tests/foreign_leaks.txt':print_suppressions=0"
# LibTorch is not instrumented, so TSan sees its copies and frees but not the atomics that order them.
export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1
# Archer tells it of OpenMP's barriers. conda-forge keeps that under a name which is not loaded by itself.
[ "$1" != thread ] || export OMP_TOOL_LIBRARIES=$toolchain/conda/lib/libarcher.so.bak
ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --parallel "$(nproc)" "${@:2}"
