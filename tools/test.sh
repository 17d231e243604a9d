#!/usr/bin/env bash
# Installs what is missing, builds, gets the data and runs every test. Arguments go to ctest.
set -euo pipefail
source "$(dirname "$0")/../bench/peers.sh"

use_toolchain
install_dashboards
install_test_packages
configure release
# The tests of hosted recipes need upstream's packages, on the same PyTorch. They download while the compiler works.
if [ "$route" = conda ] && [ "$cuda" = OFF ] && [ -z "${HOOKLINE_LIBTORCH:-}" ]; then install_peers; fi &
installer=$!
build
wait "$installer"
"$root/tools/get_data.sh"
ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
