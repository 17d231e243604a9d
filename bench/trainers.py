"""Starts hookline and its peers on a recipe, finds each peer's best setting, and lets the sides take turns."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from comparison import OURS, Comparison
from measure import Run, watch

Json = dict[str, Any]
PEER_SCRIPTS = Path(__file__).resolve().parent / "peers"
PACKAGES = Path(sys.prefix)  # Where peers.sh has put a folder for each generation.
SCRIPTS = {
    "PyTorch": PEER_SCRIPTS / "pytorch_loop.py",
    "Lightning": PEER_SCRIPTS / "lightning_loop.py",
    "hosted": PEER_SCRIPTS.parent / "hosted_run.py",
    "hosted and plain": PEER_SCRIPTS.parent / "hosted_turns.py",
}
CORES = len(os.sched_getaffinity(0))
# What the command asks of malloc for itself.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


@dataclass(frozen=True)
class Setting:
    """None leaves it to the recipe or the program."""

    threads: int | None = None
    workers: int | None = None
    channels_last: bool = False
    compiles: bool = False
    keeps_freed_memory: bool = True

    def __str__(self) -> str:
        counts = [f"{name} {count}" for name in ("threads", "workers") if (count := getattr(self, name)) is not None]
        return ", ".join(counts + ["channels-last"] * self.channels_last + ["torch.compile"] * self.compiles)


@dataclass(frozen=True)
class Side:
    """`trainer` is hookline, mmcv, mmengine, or one of SCRIPTS, which read mmengine's dialect."""

    trainer: str
    recipe: Json
    setting: Setting = Setting()
    ranks: int = 1
    amp: bool = False


def merged(base: Json, changes: Json) -> Json:
    nested = {
        key: merged(base[key], change)
        for key, change in changes.items()
        if isinstance(change, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | nested


def with_workers(recipe: Json, workers: int | None) -> Json:
    if workers is None:
        return recipe
    if "data" in recipe:
        return merged(recipe, {"data": {"workers_per_gpu": workers, "persistent_workers": workers > 0}})
    loader = {"num_workers": workers, "persistent_workers": workers > 0}
    return merged(recipe, {name: loader for name in recipe if name.endswith("_dataloader")})


@dataclass
class Bench:
    programs: Path
    folder: Path
    rounds: int

    def command(self, side: Side) -> list[str]:
        """Writes the recipe too."""
        recipe = with_workers(side.recipe, side.setting.workers)
        (self.folder / "exp.json").write_text(json.dumps(recipe))
        amp = ["--amp"] * side.amp
        if side.trainer == OURS:
            ranks = ["--nproc", str(side.ranks)] * (side.ranks > 1)
            options = ["--work-dir", "work", "--device", "cpu", "--seed", "0", *ranks, *amp]
            return [str(self.programs / "hookline"), "train", "exp.json", *options]
        if side.trainer in SCRIPTS:
            torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={side.ranks}", "--master-addr=127.0.0.1"]
            loop = [str(SCRIPTS[side.trainer]), "exp.json", *amp]
            return [
                sys.executable,
                *torchrun * (side.ranks > 1),
                *loop,
                *["--channels-last"] * side.setting.channels_last,
                *["--compile"] * side.setting.compiles,
            ]
        # In Python, as the peers insist on tuples.
        (self.folder / "exp.py").write_text("".join(f"{key} = {value!r}\n" for key, value in recipe.items()))
        package, options = {
            "mmcv": ("mmcls", ["--device", "cpu", "--seed", "0", *["--no-validate"] * ("evaluation" not in recipe)]),
            "mmengine": ("mmpretrain", ["--cfg-options", "randomness.seed=0"]),
        }[side.trainer]
        script = PACKAGES / side.trainer / package / ".mim/tools/train.py"
        return [sys.executable, str(script), "exp.py", "--work-dir", "work", *options]

    def environment(self, side: Side) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
        if side.setting.threads:
            environment |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(side.setting.threads))
        if side.trainer != OURS and side.setting.keeps_freed_memory:
            environment |= KEEP_FREED_MEMORY
        packages = PACKAGES / ("mmcv" if side.trainer == "mmcv" else "mmengine")
        return environment | {
            "PYTHONPATH": f"{packages}:{PEER_SCRIPTS}:{self.programs.parent / 'python'}",
            "CUDA_VISIBLE_DEVICES": "",
            "GLOO_SOCKET_IFNAME": "lo",
        }

    def run(self, side: Side) -> Run:
        shutil.rmtree(self.folder / "work", ignore_errors=True)
        return watch(self.command(side), self.folder, self.environment(side))

    def tuned(self, side: Side, settings: Sequence[Setting], trial: Json | None = None) -> Side:
        """The side with the setting that steps fastest. `trial` is a shorter recipe to try them on."""

        def step_time(setting: Setting) -> float:
            return median(self.run(replace(side, recipe=trial or side.recipe, setting=setting)).gaps())

        return replace(side, setting=min(settings, key=step_time) if len(settings) > 1 else settings[0])

    def take_turns(self, sides: dict[str, Side]) -> "Turns":
        runs: dict[str, list[Run]] = {name: [] for name in sides}
        for _ in range(self.rounds):
            for name, side in sides.items():
                runs[name].append(self.run(side))
        return Turns(sides, runs)


@dataclass
class Turns:
    sides: dict[str, Side]
    runs: dict[str, list[Run]]

    def compare(self, title: str, samples_of: Callable[[Run], list[float]], targets: dict[str, float]) -> Comparison:
        samples = {name: [value for run in runs for value in samples_of(run)] for name, runs in self.runs.items()}
        losses = {name: runs[-1].marks[-1].loss for name, runs in self.runs.items() if OURS in self.runs}
        return Comparison(
            title, samples, targets, losses, {name: str(side.setting) for name, side in self.sides.items()}
        )
