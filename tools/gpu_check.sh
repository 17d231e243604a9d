#!/usr/bin/env bash
# Checks the GPU path. docs/gpu.md has more.
#
#   tools/gpu_check.sh --simulated            without a GPU: runs its tests on the simulated one
#   tools/gpu_check.sh --prepare              on Debian or Ubuntu, online: packs the dependencies into .gpu-bundle/
#   tools/gpu_check.sh [build] [test] [bench] on the GPU machine, which may be offline: writes build-gpu/report.txt
#   tools/gpu_check.sh --rehearse [STEP...]   the same without a GPU, as far as that goes
#
# The bundle is binary, so the GPU machine's C library must be no older than that of the machine that prepared it.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

bundle=$root/.gpu-bundle/dependencies.tar.xz
work=$root/build-gpu
rehearsal=()

# The development packages' own files, and every shared library that those load, but for the compiler's and libc's.
bundled_files() {
  local packages files
  mapfile -t packages < <(dpkg-query -W -f '${db:Status-Abbrev}${Package}\n' "${debian_libraries[@]}" libfmt-dev \
    libgtest-dev libgmock-dev libopencv-core-dev 'libboost1.*-dev' 'libjpeg*-turbo*-dev' | sed -n 's/^ii *//p')
  files=$(dpkg -L "${packages[@]}" | grep -E '/include/|/cmake/|\.so$|/libg(test|mock).*\.a$' |
    grep -v 'libopencv_imgcodecs' | # It would bring 180 MB along, and no test for the GPU loads it.
    xargs -d '\n' realpath -s | while read -r file; do [ ! -f "$file" ] || echo "$file"; done)
  echo "$files"
  grep '\.so$' <<<"$files" | xargs realpath
  grep '\.so$' <<<"$files" | xargs ldd | awk '/=>/ {print $3}' | sed 's|^/lib/|/usr/lib/|' |
    grep -vE '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|gomp)\.so'
  grep '\.so$' <<<"$files" | while read -r file; do
    echo "$(dirname "$file")/$(objdump -p "$file" | awk '/SONAME/ {print $2}')"
  done
}

prepare() {
  install_debian_packages binutils xz-utils "${debian_libraries[@]}" libgtest-dev libgmock-dev
  mkdir -p "$(dirname "$bundle")"
  bundled_files | sort -u | sed 's|^/||' |
    XZ_OPT='-3 -T0' tar -C / --dereference -cJf "$bundle" --files-from=-
  say "Wrote $bundle ($(du -h "$bundle" | cut -f1)); copy the checkout with it to the GPU machine"
}

simulate() {
  cuda=OFF
  use_toolchain
  configure release
  [ -d "$build_dir/tests/simulated_cuda" ] || die "the simulated GPU needs a LibTorch without CUDA; use HOOKLINE_ROUTE=conda"
  build
  ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --parallel "$(nproc)" --tests-regex '/simulated'
}

# Each step's commands are chained, since errexit is off where a failure is caught.
step_build() {
  local torch options fault architecture=native
  [ ${#rehearsal[@]} -eq 0 ] || architecture=90
  torch=$("$python" -c 'import os, torch; print(os.path.dirname(torch.__file__))') || return
  fault=$(nvcc_fault "$nvcc" "$(torch_cuda "$torch")" "$(command -v g++)")
  [ -z "$fault" ] || die "$fault; put an nvcc of PyTorch's CUDA version that takes this g++ on PATH"
  options=(-DHOOKLINE_CUDA=ON "-DCMAKE_CUDA_ARCHITECTURES=$architecture" "-DCMAKE_CUDA_COMPILER=$nvcc"
    "-DCMAKE_CXX_COMPILER=$(command -v g++)" "-DLibTorch_ROOT=$torch" "-DHOOKLINE_TEST_PYTHON=$python")
  command -v ninja >/dev/null || options+=(-G 'Unix Makefiles')
  if [ -f "$bundle" ]; then
    "$python" -m tarfile -e "$bundle" "$work" || return
    options+=("-DCMAKE_PREFIX_PATH=$work/usr")
    # An old-style rpath also serves the bundled libraries' own dependencies.
    LDFLAGS=-Wl,--disable-new-dtags,-rpath,$work/usr/lib/$(g++ -print-multiarch)
    export LDFLAGS
  fi
  cmake -S "$root" -B "$work" --preset release "${options[@]}" && build_dir=$work build && "$work/bin/hookline" --version
}

step_test() {
  # Without this, every test would skip, and the check would pass.
  [ ${#rehearsal[@]} -gt 0 ] || "$work/bin/hookline" check "$root/configs/lenet5_fashion_mnist.json" --cfg-options device=cuda || return
  ctest --test-dir "$work" --output-on-failure --no-tests=error --parallel 8 --timeout 420 --tests-regex '/cuda'
}

step_bench() {
  "$python" "$root/bench/gpu.py" "$work/bin/hookline" "${rehearsal[@]}" &&
    { [ ${#rehearsal[@]} -gt 0 ] || "$python" "$root/bench/update.py" "$work/bin/bench_update"; }
}

check() {
  local step start status=0
  say "$(date -u +%F), $(nproc) cores, $(g++ --version | head -n 1), PyTorch $("$python" -c 'import torch; print(torch.__version__)')"
  [ ${#rehearsal[@]} -gt 0 ] || nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader || die "there is no GPU here"
  for step in "$@"; do
    start=$SECONDS
    if "step_$step"; then
      say "$step passed in $((SECONDS - start)) seconds"
    else
      say "$step FAILED after $((SECONDS - start)) seconds"
      [ "$step" != build ] || return 1
      status=1
    fi
  done
  return "$status"
}

case ${1:-} in
  --simulated)
    simulate
    exit
    ;;
  --prepare)
    prepare
    exit
    ;;
  --rehearse) rehearsal=("$1") && shift ;;
esac
[ $# -gt 0 ] || set -- build test bench
for step in "$@"; do
  [[ $step =~ ^(build|test|bench)$ ]] || die "usage: tools/gpu_check.sh --simulated | --prepare | [--rehearse] [build] [test] [bench]"
done
python=$(command -v "${HOOKLINE_PYTHON:-python3}") || die "set HOOKLINE_PYTHON to a Python that has torch"
mkdir -p "$work"
trap 'say "The report is $work/report.txt"' EXIT
check "$@" 2>&1 | tee -a "$work/report.txt"
