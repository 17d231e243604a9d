#!/usr/bin/env bash
# Builds the Python package's wheel into dist/, for PyTorch's own wheel. With --check, it then installs that wheel, and
# the last commit by its git URL, into new environments, and trains the README's example in each.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

case ${1:-} in --check | '') ;; *) die "usage: tools/build_wheel.sh [--check]" ;; esac
install_debian_packages g++ git python3-dev python3-venv "${debian_libraries[@]}"
export PATH=/usr/bin:$PATH # The compiler of a conda environment would not see those libraries.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 -m venv builder
HOOKLINE_LIBTORCH='' install_wheels builder scikit-build-core auditwheel patchelf cmake ninja
PATH=$scratch/builder/bin:$PATH pip wheel --no-build-isolation --no-deps --wheel-dir built "$root"
mkdir -p "$root/dist"
cp built/*.whl "$root/dist"
say "Built dist/$(basename built/*.whl)"
[ -n "${1:-}" ] || exit 0

awk '/^```python/ && !seen++ {inside = 1; next} /^```/ {inside = 0} inside' "$root/README.md" >example.py
rm -rf builder
for source in built/*.whl "git+file://$root"; do
  say "Installing $source"
  python3 -m venv --clear user
  user/bin/pip install -q --no-compile "$source"
  # Every library but the C and C++ runtimes must come from the environment.
  if ldd user/lib/*/site-packages/hookline/_C*.so | grep -E '=> /(usr|lib)' |
    grep -vE 'lib(c|m|dl|rt|z|pthread|resolv|util|gcc_s|stdc\+\+)\.so'; then die "the wheel needs these of the system"; fi
  env -i user/bin/python example.py | grep -E 'accuracy_top-1: (9[0-9]|100)\.'
  env -i user/bin/hookline check "$root/configs/lenet5_fashion_mnist.json"
  env -i user/bin/hookline-export --help >/dev/null
done
say "The wheel and the git URL work"
