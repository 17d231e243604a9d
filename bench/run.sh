#!/usr/bin/env bash
# Builds hookline, installs the trainers that it replaces, and measures them side by side. See --help.
set -euo pipefail
source "$(dirname "$0")/peers.sh"

use_toolchain
configure release
build hookline_command hookline_python bench_bare bench_update
install_peers
"$root/tools/get_data.sh"
PYTHONPATH=$build_dir/python with_peer mmengine "$root/bench/run.py" --programs "$build_dir/bin" "$@"
