# shellcheck shell=bash
# Sourced by toolchain.sh: makes the driver, PyTorch's wheel, nvcc and the compiler fit each other, or says why not.
# Within one major version of CUDA, they do.

# The newest CUDA that the driver supports, such as 12.4, or nothing without a driver.
driver_cuda() { { nvidia-smi 2>/dev/null || true; } | sed -n 's/.*CUDA \(UMD \)\?Version: *\([0-9.]*\).*/\2/p' | head -n 1; }

# torch_cuda LIBTORCH: the CUDA that a wheel or an unpacked LibTorch was built with, or nothing.
torch_cuda() {
  { cat "$1/version.py" "$1/build-version" 2>/dev/null || true; } |
    sed -n "s/^cuda.*= *'\([0-9]*\)\..*/\1/p; s/.*+cu\([0-9][0-9]\).*/\1/p" | head -n 1
}

# require_driver_for MAJOR
require_driver_for() {
  local driver
  driver=$(driver_cuda)
  [ -n "$driver" ] && [ "${driver%%.*}" -lt "$1" ] || return 0
  die "the NVIDIA driver supports CUDA $driver, and this PyTorch needs $1. Update the driver, or set HOOKLINE_TORCH_INDEX \
to PyTorch's index of wheels for CUDA ${driver%%.*}, or train on the CPU with HOOKLINE_CUDA=OFF"
}

# nvcc_fault NVCC MAJOR COMPILER: why that nvcc will not do, or nothing.
nvcc_fault() {
  local release
  [ -x "$1" ] || { echo "there is no nvcc" && return; }
  release=$("$1" --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
  if [ "$release" != "$2" ]; then
    echo "$1 is of CUDA $release, and PyTorch of $2"
  elif ! "$1" -ccbin "$3" -x cu -c /dev/null -o /dev/null >/dev/null 2>&1; then
    echo "$1 refuses the compiler $3"
  fi
}

# choose_nvcc ENVIRONMENT COMPILER LIBTORCH: sets `nvcc` to the one on PATH if it fits, or else installs one that does.
choose_nvcc() {
  local major fault
  major=$(torch_cuda "$3")
  [ -n "$major" ] || [ -n "${HOOKLINE_LIBTORCH:-}" ] ||
    die "the PyTorch in $3 has no CUDA; unset HOOKLINE_TORCH_INDEX, or set HOOKLINE_CUDA=OFF"
  major=${major:-13}
  require_driver_for "$major"
  fault=$(nvcc_fault "$nvcc" "$major" "$2")
  [ -n "$fault" ] || return 0
  # Before CUDA 13, NVIDIA's wheels have no nvcc.
  [ "$major" = 13 ] || die "$fault; put an nvcc of CUDA $major that takes $2 on PATH"
  nvcc=$(site_packages "$1")/nvidia/cu13/bin/nvcc
  if [ ! -x "$nvcc" ]; then
    say "Installing nvcc with pip into $1, as $fault"
    "$1/bin/pip" install -q 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*'
  fi
  fault=$(nvcc_fault "$nvcc" "$major" "$2")
  [ -z "$fault" ] || die "$fault; use HOOKLINE_ROUTE=conda, whose compiler it takes"
}
