#!/usr/bin/env bash
# Builds a tarball into dist/ that runs wherever it is unpacked, for CPUs. It then unpacks it elsewhere, and trains,
# predicts, exports and reports with this checkout and the toolchain hidden, and with nothing on PATH.
set -euo pipefail
export HOOKLINE_ROUTE=conda HOOKLINE_CUDA=OFF
source "$(dirname "$0")/toolchain.sh"

[ -z "${HOOKLINE_LIBTORCH:-}" ] || die "the bundle has conda-forge's LibTorch; unset HOOKLINE_LIBTORCH"
use_toolchain
configure release
build hookline_command
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

say "Installing patchelf and binutils into a scratch folder"
"$conda_tool" create -q -y -p "$scratch/tools" --override-channels -c conda-forge patchelf binutils xz
export PATH=$PATH:$scratch/tools/bin
name=hookline-$("$build_dir/bin/hookline" --version | grep -oE '[0-9]+(\.[0-9]+)+' | head -n 1)-linux-$(uname -m)-cpu
cmake --install "$build_dir" --prefix "$name" >/dev/null
python "$root/tools/bundle.py" "$name" "$toolchain/conda"
mkdir -p "$root/dist"
tar -cf - "$name" | xz -T0 -3 >"$root/dist/$name.tar.xz"
say "Built dist/$name.tar.xz: $(du -m "$root/dist/$name.tar.xz" | cut -f 1) MB, and $(du -sm "$name" | cut -f 1) MB unpacked"

rm -r "$name"
mkdir 'some where'
tar -C 'some where' --strip-components=1 -xJf "$root/dist/$name.tar.xz"
python - <<'PYTHON'
from pathlib import Path
import numpy as np
for split in "train", "val":
    for label in range(2):
        Path(folder := f"datasets/images/{split}/{label}").mkdir(parents=True)
        for index in range(4):
            pixels = np.random.randint(0, 100, (64, 64, 3), "uint8") + np.eye(3, dtype="uint8")[label] * 150
            Path(folder, f"{index}.ppm").write_bytes(b"P6 64 64 255\n" + pixels.tobytes())
PYTHON
cat >check.sh <<'SHELL'
for folder in "$@"; do mount -t tmpfs hidden "$folder"; done
bundle="$PWD/some where"
run() { env -i PATH=/nowhere LD_DEBUG=files LD_DEBUG_OUTPUT=loaded "$bundle/bin/hookline" "$@"; }
run train "$bundle/share/hookline/configs/finetune_resnet18.json" --work-dir run --nproc 2 --seed 0 --cfg-options \
  model.backbone.init_cfg=None model.backbone.frozen_stages=-1 train_cfg.max_epochs=2 | grep 'accuracy/top1'
run predict run/finetune_resnet18.json run/latest.pth datasets/images/val/1/0.ppm
run export run/finetune_resnet18.json run/latest.pth -o model.safetensors
run report run --checkpoint run/latest.pth
SHELL
unshare --map-root-user --mount bash -euo pipefail check.sh "$toolchain" "$root"
if grep -h 'calling init:' loaded.* | grep -v 'some where' |
  grep -vE '/(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|nss_.*))\.so'; then die "the bundle took these from the system"; fi
say "The bundle runs on its own"
