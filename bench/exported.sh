#!/usr/bin/env bash
# Trains exported models here and in Python, and compares them. --all, --tiny, or names install what they need.
set -euo pipefail
source "$(dirname "$0")/peers.sh"

use_toolchain
export PYTHONPATH=$root/python
if [ $# -eq 0 ]; then
  exec python "$root/bench/exported.py" "$build_dir/bin/hookline"
fi
install_peers
with_peer mmengine "$root/bench/exported.py" "$build_dir/bin/hookline" "$@"
