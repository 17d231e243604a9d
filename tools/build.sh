#!/usr/bin/env bash
# Installs what is missing and builds the given targets, or all of them.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

use_toolchain
configure release
build "$@"
