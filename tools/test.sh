#!/usr/bin/env bash
# Installs what is missing, builds, gets the data and runs every test. Arguments go to ctest.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

use_toolchain
install_dashboards
install_test_packages
configure release
build
"$root/tools/get_data.sh"
ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
