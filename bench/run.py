"""Runs each workload with hookline and with its peers in turn, and prints medians, spread and ratios."""

import argparse
import importlib
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from comparison import Comparison
from trainers import Bench

WORKLOADS = {
    "lenet": "training.lenet_recipe",
    "lenet-step": "training.lenet_step",
    "mlp": "training.mlp_iteration",
    "resnet": "training.resnet_step",
    "resnet50": "training.resnet50_step",
    "mobilenet": "training.mobilenet_step",
    "vit": "training.vit_step",
    "amp": "training.amp_steps",
    "update": "update.compare",
    "jpeg": "images.jpeg_pipelines",
    "cityscapes": "masks.cityscapes_pipeline",
    "launch": "training.launch",
    "ddp": "training.ddp_steps",
    "fsdp-step": "training.fsdp_step",
    "checkpoint": "training.checkpoint_pause",
    "growth": "scaling.growth",
    "endurance": "scaling.endurance",
    "python-mlp": "hosted.mlp_iteration",
    "python-resnet": "hosted.resnet_step",
    "python-memory": "hosted.endurance",
}
EXTRAS = {"fsdp": "scaling.sharding", "fsdp-scale": "scaling.large_model", "image-memory": "images.memory"}
KNOWN = WORKLOADS | EXTRAS


def measure(workload: str, programs: Path, rounds: int) -> list[Comparison]:
    module, function = KNOWN[workload].split(".")
    with tempfile.TemporaryDirectory() as scratch:
        return list(getattr(importlib.import_module(module), function)(Bench(programs, Path(scratch), rounds)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run.sh", description=__doc__)
    parser.add_argument("workload", nargs="*", help=f"of {', '.join(WORKLOADS)}; only by name: {', '.join(EXTRAS)}")
    parser.add_argument("--check", action="store_true", help="exit with 1 if a target is missed or the losses differ")
    parser.add_argument("--rounds", type=int, default=3, help="how often each side runs; the default is 3")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.workload) - set(KNOWN):
        parser.error(f"there is no workload {', '.join(unknown)}; choose from {', '.join(KNOWN)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    faults = []
    for workload in options.workload or WORKLOADS:
        # Each in a new process, since what it imports would count in the peak memory of all that it starts later.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for comparison in pool.submit(measure, workload, options.programs.resolve(), options.rounds).result():
                print(comparison, flush=True)
                faults += comparison.faults()
    print("\n".join(["", *faults]) if faults else "\nEvery target is met.")
    return int(options.check and bool(faults))


if __name__ == "__main__":
    sys.exit(main())
