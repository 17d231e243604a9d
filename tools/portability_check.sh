#!/usr/bin/env bash
# The other ends of what is supported, in one build: Debian's packages, GCC, and PyTorch's 2.11 wheel with CUDA 13. It runs
# the tests there. With --quick, it compiles only the files that see CUDA's headers. --install only sets up.
set -euo pipefail
cd "$(dirname "$0")/.."
export HOOKLINE_ROUTE=debian HOOKLINE_CUDA=ON HOOKLINE_TORCH_VERSION=2.11.0
export HOOKLINE_TOOLCHAIN=$PWD/.toolchain-cuda HOOKLINE_BUILD_DIR=$PWD/build-cuda
source tools/toolchain.sh

case ${1:-} in
  --install) use_toolchain ;;
  --quick) tools/build.sh hookline_cuda hookline_cuda_switch hookline_backends ;;
  # Those three do not depend on LibTorch's version.
  '') tools/test.sh --exclude-regex 'Dashboards|KillAndResume|TwoHosts' ;;
  *) die "usage: tools/portability_check.sh [--install | --quick]" ;;
esac
