#!/usr/bin/env bash
# Uses hookline as its users do, from outside the checkout: from an installed prefix that was then moved, from the
# tarball, and through FetchContent. With --quick it leaves out FetchContent, which builds the library again, file by
# file, and so finds an include that a file only gets from its neighbours.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

case ${1:-} in --quick | '') ;; *) die "usage: tools/package_check.sh [--quick]" ;; esac
users_path=$PATH
use_toolchain
configure release
build hookline_command
"$root/tools/get_data.sh"
cmake=$(command -v cmake)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The machine's own compiler if it has one, and none of our toolchain on PATH.
users_compiler=$(PATH=$users_path command -v c++ || command -v g++)
make_program=$(command -v ninja)

# expect TEXT COMMAND...
expect() {
  local output
  output=$(mktemp -p "$scratch")
  env -i "${@:2}" >"$output" 2>&1 && grep -q "$1" "$output" && return
  cat "$output"
  die "expected '$1' from: ${*:2}"
}

# run_example PREFIX NAME TEXT COMMAND...
run_example() (
  say "examples/$2 against $1"
  folder=$(mktemp -d -p "$scratch")
  cp -r "$root/examples/$2/." "$folder"
  cd "$folder"
  rm -rf build
  # shellcheck disable=SC2030  # It is meant to end with the subshell.
  PATH=$users_path
  "$cmake" -B build -G Ninja "-DCMAKE_MAKE_PROGRAM=$make_program" "-DCMAKE_PREFIX_PATH=$1" \
    "-DCMAKE_CXX_COMPILER=$users_compiler" >/dev/null
  "$cmake" --build build
  expect "${@:3}"
)

# train_lenet COMMAND CONFIGS
train_lenet() {
  expect 'accuracy_top-1: [5-9][0-9]\.' "$1" train "$2/lenet5_fashion_mnist.json" --seed 0 --cfg-options \
    'runner={"type": "IterBasedRunner", "max_iters": 200}' lr_config=None evaluation.interval=200 checkpoint_config=None
}

ln -s "$root/datasets" datasets
"$cmake" --install "$build_dir" --prefix installed >/dev/null
prefix="$scratch/moved prefix"
mv installed "$prefix"
grep -q "$prefix/.*libhookline" <<<"$(ldd "$prefix/bin/hookline")" || die "the moved command does not use its own library"
checks=()
say "Every installed header compiles"
(cd "$prefix/include" && find hookline -name '*.h' -printf '#include <%p>\n') >headers.cpp
torch=$(sed -n 's/^LibTorch_INCLUDE_DIR:PATH=//p' "$build_dir/CMakeCache.txt")
"$users_compiler" -std=c++20 -fsyntax-only "-I$prefix/include" -isystem "$torch" -isystem "$torch/torch/csrc/api/include" headers.cpp &
checks+=($!)
train_lenet "$prefix/bin/hookline" "$prefix/share/hookline/configs"
run_example "$prefix" custom_hook 'no progress' "$prefix/bin/hookline" train config.json &
checks+=($!)
run_example "$prefix" custom_model 'Iter(val) \[600\].*worst_error: 0\.0' "$prefix/bin/hookline" train config.json &
checks+=($!)
run_example "$prefix" custom_data 'Epoch(val) \[5\].*perplexity: 1\.0' "$prefix/bin/hookline" train config.json &
checks+=($!)
run_example "$prefix" embedded 'the sine is learned' build/embedded &
checks+=($!)

cpack --config "$build_dir/CPackConfig.cmake" -B package >/dev/null
mkdir unpacked
tar -C unpacked --strip-components=1 -xzf package/hookline-*.tar.gz
train_lenet unpacked/bin/hookline unpacked/share/hookline/configs
run_example "$scratch/unpacked" custom_hook 'no progress' "$scratch/unpacked/bin/hookline" train config.json
for check in "${checks[@]}"; do wait "$check"; done

if [ "${1:-}" != --quick ]; then
  say "FetchContent from the last commit"
  cp -r "$root/examples/custom_hook" fetching
  cat >fetching/CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.25)
project(fetching LANGUAGES CXX)
include(FetchContent)
FetchContent_Declare(hookline GIT_REPOSITORY "file://$root" GIT_TAG $(git -C "$root" rev-parse HEAD))
FetchContent_MakeAvailable(hookline)
hookline_add_plugin(stop_on_plateau stop_on_plateau.cpp)
CMAKE
  rm -rf fetching/build
  "$cmake" -S fetching -B fetching/build -G Ninja "${cmake_options[@]}" -DHOOKLINE_UNITY=OFF \
    -DCMAKE_BUILD_TYPE=None >/dev/null
  build_dir=fetching/build build
  fetched=$scratch/fetching/build/_deps
  train_lenet "$fetched/hookline-build/bin/hookline" "$fetched/hookline-src/configs"
  (cd fetching && expect 'no progress' "$fetched/hookline-build/bin/hookline" train config.json)
fi
say "The package check passed"
