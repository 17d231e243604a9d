#!/usr/bin/env bash
# Checks the CUDA build on a GPU machine that may be offline and has only PyTorch's wheel, nvcc, g++ and CMake.
#
#   tools/gpu_check.sh --prepare   on Debian or Ubuntu, online: packs the other dependencies into .gpu-bundle/
#   tools/gpu_check.sh             on the GPU machine: builds, then runs the GPU tests, the parity cases and the benchmark
#
# The bundle is binary, so the GPU machine's C library must be no older than that of the machine that prepared it.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

bundle=$root/.gpu-bundle/dependencies.tar.gz

# The development packages' own files, and every shared library that those load, but for the compiler's and libc's.
bundled_files() {
  local packages files
  mapfile -t packages < <(dpkg-query -W -f '${db:Status-Abbrev}${Package}\n' "${debian_libraries[@]}" libfmt-dev \
    libopencv-core-dev 'libboost1.*-dev' | sed -n 's/^ii *//p')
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
  install_debian_packages binutils "${debian_libraries[@]}"
  mkdir -p "$(dirname "$bundle")"
  bundled_files | sort -u | sed 's|^/||' | tar -C / --dereference -czf "$bundle" --files-from=-
  say "Wrote $bundle ($(du -h "$bundle" | cut -f1)); copy the checkout with it to the GPU machine"
}

check() {
  local work=$root/build-gpu python torch options
  nvidia-smi -L || die "there is no GPU here"
  python=$(command -v "${HOOKLINE_PYTHON:-python3}")
  torch=$("$python" -c 'import os, torch; print(os.path.dirname(torch.__file__))')
  options=(-DHOOKLINE_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=native "-DLibTorch_ROOT=$torch" "-DHOOKLINE_TEST_PYTHON=$python")
  command -v ninja >/dev/null || options+=(-G 'Unix Makefiles')
  mkdir -p "$work"
  if [ -f "$bundle" ]; then
    tar -C "$work" -xzf "$bundle"
    options+=("-DCMAKE_PREFIX_PATH=$work/usr")
    # An old-style rpath also serves the bundled libraries' own dependencies.
    LDFLAGS=-Wl,--disable-new-dtags,-rpath,$work/usr/lib/$(g++ -print-multiarch)
    export LDFLAGS
  fi
  cmake -S "$root" -B "$work" --preset release "${options[@]}"
  build_dir=$work build
  "$work/bin/hookline" --version
  # Without this, every test below would skip, and the check would pass.
  "$work/bin/hookline" check "$root/configs/lenet5_fashion_mnist.json" --cfg-options device=cuda
  ctest --test-dir "$work" --output-on-failure --no-tests=error --parallel 8 --tests-regex '/cuda'
  "$python" "$root/bench/update.py" "$work/bin/bench_update"
  say "The GPU check passed in $SECONDS seconds"
}

case ${1:-} in
  --prepare) prepare ;;
  '') check ;;
  *) die "usage: tools/gpu_check.sh [--prepare]" ;;
esac
