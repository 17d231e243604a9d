"""Times a step of ResNet-50 and of ViT-B, in fp32 and AMP, beside a tuned PyTorch loop. tools/gpu_check.sh runs it."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from comparison import OURS, Comparison
from measure import watch

PEER = Path(__file__).resolve().parent / "peers/gpu_loop.py"
MODELS: dict[str, dict[str, Any]] = {
    "ResNet-50": {
        "model": {
            "backbone": {"type": "ResNet", "depth": 50},
            "neck": {"type": "GlobalAveragePooling"},
            "head": {"type": "LinearClsHead", "in_channels": 2048, "num_classes": 1000},
        },
        "optimizer": {"type": "SGD", "lr": 1e-3, "momentum": 0.9},
        "largest_batch": 256,
    },
    "ViT-B": {
        "model": {
            "backbone": {"type": "VisionTransformer", "arch": "base"},
            "head": {"type": "VisionTransformerClsHead", "in_channels": 768, "num_classes": 1000},
        },
        "optimizer": {"type": "AdamW", "lr": 1e-5},
        "largest_batch": 128,
    },
}


@dataclass
class Workload:
    model: str
    amp: bool
    device: str
    batch: int
    # The steps between two lines of the log. What comes before the first line is not timed.
    interval: int
    steps: int

    def ours(self, binary: Path, folder: Path) -> list[str]:
        chance = np.random.default_rng(0)
        samples = self.batch * min(self.steps, 20)
        np.save(folder / "x.npy", chance.integers(256, size=(samples, 3, 224, 224), dtype=np.uint8))
        np.save(folder / "y.npy", chance.integers(1000, size=samples))
        dataset = {"type": "ArrayDataset", "inputs": "x.npy", "labels": "y.npy"}
        preprocessor = {"mean": 127.5, "std": 127.5}
        recipe = {
            "model": {"type": "ImageClassifier", "data_preprocessor": preprocessor, **MODELS[self.model]["model"]},
            "data": {"samples_per_gpu": self.batch, "workers_per_gpu": 4, "train": dataset},
            "optimizer": MODELS[self.model]["optimizer"],
            "runner": {"type": "IterBasedRunner", "max_iters": self.steps},
            "log_config": {"interval": self.interval},
            "checkpoint_config": None,
            "cudnn_benchmark": True,
        }
        (folder / "exp.json").write_text(json.dumps(recipe))
        return [str(binary), "train", "exp.json", "--device", self.device, *["--amp"] * self.amp]

    def peer(self) -> list[str]:
        options = [f"--{name}={getattr(self, name)}" for name in ("device", "batch", "steps", "interval")]
        return [sys.executable, str(PEER), self.model, *options, *["--amp"] * self.amp]

    def compare(self, binary: Path) -> Comparison:
        with tempfile.TemporaryDirectory() as scratch:
            commands = {OURS: self.ours(binary, Path(scratch)), "PyTorch": self.peer()}
            gaps = {side: watch(command, Path(scratch)).gaps() for side, command in commands.items()}
        times = {side: [1000 * gap / self.interval for gap in own] for side, own in gaps.items()}
        title = f"{self.model}, {'AMP' if self.amp else 'fp32'}, a step of {self.batch} on {self.device}, ms"
        return Comparison(title, times, {"PyTorch": 1} if self.model == "ResNet-50" and self.device == "cuda" else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda name: Path(name).resolve())
    parser.add_argument("--rehearse", action="store_true", help="two steps of two samples on the CPU")
    flags = parser.parse_args()
    gigabytes = 0.0
    if not flags.rehearse:
        import torch

        gigabytes = torch.cuda.get_device_properties(0).total_memory / 1e9
    for model, settings in MODELS.items():
        for amp in (False, True):
            if flags.rehearse:
                workload = Workload(model, amp, "cpu", batch=2, interval=1, steps=2)
            else:
                # The largest batch takes up to 24 GB in fp32.
                batch = settings["largest_batch"] >> sum(gigabytes < limit for limit in (30, 15, 8))
                workload = Workload(model, amp, "cuda", batch, interval=10, steps=60)
            comparison = workload.compare(flags.binary)
            print(comparison, *comparison.faults(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
