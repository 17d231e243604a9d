#!/usr/bin/env bash
# Runs every linter. Arguments limit clang-tidy, by far the slowest, to those files.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

use_toolchain
install_test_packages
configure release
cd "$root"
files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

say clang-format
files '*.h' '*.cpp' '*.cu' | xargs -0 clang-format --dry-run --Werror
say typedef
if git grep -nw --untracked typedef -- '*.h' '*.cpp' '*.cu'; then die "write these with 'using'"; fi
say ruff
files '*.py' '*.pyi' | xargs -0 ruff check
files '*.py' '*.pyi' | xargs -0 ruff format --check
say mypy
files '*.py' '*.pyi' ':!tests' | xargs -0 mypy
say shellcheck
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=tools:bench
say layers
python tools/check_layers.py
say clang-tidy
build # For the precompiled headers.
python tools/tidy.py "$build_dir" "$@"
