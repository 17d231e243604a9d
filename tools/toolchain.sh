# shellcheck shell=bash
# Sourced by the other scripts: chooses a set-up route, installs what it lacks and puts it on PATH.
# docs/install.md lists the HOOKLINE_* variables that steer it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
toolchain=${HOOKLINE_TOOLCHAIN:-$root/.toolchain}
build_dir=${HOOKLINE_BUILD_DIR:-$root/build}
torch_version=${HOOKLINE_TORCH_VERSION:-2.13.0}
conda_tool=$(command -v micromamba || command -v mamba || command -v conda || true)
route=${HOOKLINE_ROUTE:-$([ -n "$conda_tool" ] && echo conda || echo debian)}
cuda=${HOOKLINE_CUDA:-$(nvidia-smi -L 2>/dev/null | grep -q GPU && echo ON || echo OFF)}
nvcc=$(command -v nvcc || true)
wanted_torch="${HOOKLINE_LIBTORCH:-torch==$torch_version} cuda=$cuda${HOOKLINE_TORCH_INDEX:+ from $HOOKLINE_TORCH_INDEX}"
dashboards=$root/.toolchain/dashboards
cmake_options=("-DHOOKLINE_DASHBOARDS_PYTHON=$dashboards/bin/python")

mapfile -t debian_libraries <"$root/tools/debian_libraries.txt"

say() { printf '==> %s\n' "$*"; }
die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# shellcheck source=tools/cuda_setup.sh
source "$root/tools/cuda_setup.sh"

install_debian_packages() {
  local missing=() package sudo=()
  command -v apt-get >/dev/null || die "this is not Debian or Ubuntu: put micromamba, mamba or conda on PATH"
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" -eq 0 ] || sudo=(sudo)
  say "Installing with apt-get: ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# The list is recorded only after success, so an interrupted install is tried again.
is_recorded() { [ "$(cat "$1" 2>/dev/null)" = "${*:2}" ]; }
record() { echo "${*:2}" >"$1"; }

site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# install_wheels ENVIRONMENT [PACKAGE...]: also PyTorch's, unless the user has named a LibTorch.
install_wheels() {
  local packages=("${@:2}")
  if [ -z "${HOOKLINE_LIBTORCH:-}" ]; then
    # pip's own wheel is for CUDA 13. Better to say so before the download.
    [ "$cuda" = OFF ] || [ -n "${HOOKLINE_TORCH_INDEX:-}" ] || require_driver_for 13
    say "Installing PyTorch $torch_version into $1; pip's default wheel is 5 GB with CUDA (see HOOKLINE_TORCH_INDEX)"
    "$1/bin/pip" install -q --no-compile ${HOOKLINE_TORCH_INDEX:+--index-url "$HOOKLINE_TORCH_INDEX"} "torch==$torch_version"
  fi
  [ ${#packages[@]} -gt 0 ] || return 0
  say "Installing with pip into $1: ${packages[*]}"
  "$1/bin/pip" install -q "${packages[@]}"
}

# use_environment ENVIRONMENT COMPILER LIBTORCH
use_environment() {
  export PATH=$1/bin:$PATH
  cmake_options+=("-DCMAKE_CXX_COMPILER=$2" "-DLibTorch_ROOT=${HOOKLINE_LIBTORCH:-$3}"
    "-DHOOKLINE_TEST_PYTHON=${HOOKLINE_PYTHON:-$1/bin/python}")
  # A LibTorch of the user's own need not come with a Python.
  [ -n "${HOOKLINE_LIBTORCH:-}" ] || cmake_options+=(-DHOOKLINE_PYTHON_PACKAGE=ON "-DPython_EXECUTABLE=$1/bin/python")
  [ "$cuda" != OFF ] || return 0
  choose_nvcc "$1" "$2" "${HOOKLINE_LIBTORCH:-$3}"
  cmake_options+=("-DCMAKE_CUDA_COMPILER=$nvcc" "-DCMAKE_CUDA_HOST_COMPILER=$2")
}

use_conda() {
  local prefix=$toolchain/conda has_own_torch=
  local packages=(python=3.12 numpy safetensors cmake ninja ccache gxx=14 clangxx=22 clang-tools=22 compiler-rt=22 lld
    llvm-openmp spdlog nlohmann_json libboost-headers gtest gmock cli11 zlib libcurl libzip pcre2 'libopencv>=4.10'
    libjpeg-turbo libpng libdeflate libutf8proc yaml-cpp libarchive rapidjson ruff mypy shellcheck)
  [ -n "$conda_tool" ] || die "HOOKLINE_ROUTE=conda needs micromamba, mamba or conda on PATH"
  # For a GPU, LibTorch comes from PyTorch's wheel on both routes, which brings NCCL's headers with it.
  if [ -z "${HOOKLINE_LIBTORCH:-}" ] && [ "$cuda" = OFF ]; then
    has_own_torch=yes
    packages+=("pytorch=$torch_version=cpu*")
    [ "$(uname -m)" != x86_64 ] || packages+=('libblas=*=*mkl')
  fi
  if ! is_recorded "$prefix/.packages" "$wanted_torch" "${packages[@]}"; then
    say "Installing from conda-forge into $prefix: ${packages[*]}"
    rm -rf "$prefix"
    "$conda_tool" create -y -p "$prefix" --override-channels -c conda-forge "${packages[@]}"
    [ -n "$has_own_torch" ] || install_wheels "$prefix"
    record "$prefix/.packages" "$wanted_torch" "${packages[@]}"
  fi
  cmake_options+=("-DCMAKE_PREFIX_PATH=$prefix")
  # Our threads must come from LibTorch's OpenMP runtime: LLVM's in conda-forge's build, GNU's in PyTorch's own.
  if [ -n "$has_own_torch" ]; then
    cmake_options+=("-DHOOKLINE_PEERS=$root/.toolchain/peers")
    use_environment "$prefix" "$prefix/bin/clang++" "$prefix"
  else
    use_environment "$prefix" "$prefix/bin/g++" "$(site_packages "$prefix")/torch"
  fi
}

use_debian() {
  local venv=$toolchain/venv
  local packages=(numpy safetensors packaging 'cmake>=3.25' 'clang-format==22.*' 'clang-tidy==22.*' ruff mypy)
  install_debian_packages g++ ninja-build ccache git python3-dev python3-venv shellcheck "${debian_libraries[@]}" \
    libgtest-dev libgmock-dev
  if ! is_recorded "$venv/.packages" "$wanted_torch" "${packages[@]}"; then
    /usr/bin/python3 -m venv --clear "$venv"
    install_wheels "$venv" "${packages[@]}"
    record "$venv/.packages" "$wanted_torch" "${packages[@]}"
  fi
  use_environment "$venv" /usr/bin/g++ "$(site_packages "$venv")/torch"
}

use_toolchain() {
  mkdir -p "$toolchain"
  case $route in
    conda) use_conda ;;
    debian) use_debian ;;
    *) die "HOOKLINE_ROUTE is '$route'; use conda or debian" ;;
  esac
  cmake_options+=("-DHOOKLINE_CUDA=$cuda" "-DHOOKLINE_WERROR=${HOOKLINE_WERROR:-OFF}"
    "-DHOOKLINE_UNITY=${HOOKLINE_UNITY:-ON}")
  # Lets ccache keep files that use a precompiled header.
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# What the Python package's tests and examples import. They go beside the toolchain's torch, which must stay as it is.
install_test_packages() {
  local packages=(pytest timm 'transformers<5' peft torchmetrics nbclient ipykernel onnx onnxscript onnxruntime optuna) prefix
  [ -z "${HOOKLINE_LIBTORCH:-}" ] || return 0
  prefix=$(python -c 'import sys; print(sys.prefix)')
  is_recorded "$prefix/.test-packages" "${packages[@]}" && return 0
  say "Installing into $prefix: torchvision ${packages[*]}"
  if [ "$route" = conda ] && [ "$cuda" = OFF ]; then
    "$conda_tool" install -q -y -p "$prefix" --override-channels -c conda-forge --freeze-installed 'torchvision=*=cpu*'
  else
    python -m pip install -q ${HOOKLINE_TORCH_INDEX:+--index-url "$HOOKLINE_TORCH_INDEX"} "torch==$torch_version" torchvision
  fi
  python -m pip install -q "${packages[@]}"
  record "$prefix/.test-packages" "${packages[@]}"
}

# For the tests only, and apart, since these pin packages that PyTorch pins too.
install_dashboards() {
  local packages=('tensorboard==2.*' 'mlflow==3.*' 'setuptools<81')
  is_recorded "$dashboards/.packages" "${packages[@]}" && [ -x "$dashboards/bin/python" ] && return 0
  say "Installing with pip into $dashboards: ${packages[*]}"
  python3 -m venv --clear "$dashboards"
  "$dashboards/bin/pip" install -q --no-compile "${packages[@]}"
  record "$dashboards/.packages" "${packages[@]}"
}

# configure PRESET [CMAKE OPTION...]
configure() {
  local options=(--preset "$1" "${cmake_options[@]}" "${@:2}")
  if ! is_recorded "$build_dir/.options" "${options[@]}"; then
    cmake --fresh -S "$root" -B "$build_dir" "${options[@]}"
    record "$build_dir/.options" "${options[@]}"
  fi
}

# build [TARGET...]
build() {
  say "Building in $build_dir"
  cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
}
