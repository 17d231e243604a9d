"""Starts hookline and its peers on a recipe, finds each peer's best setting, and lets the sides take turns."""

import ctypes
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
from measure import Run, watch, watch_in_turns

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


def keep_freed_memory() -> None:
    """The same, for a peer that runs in this process: M_MMAP_MAX, and M_TRIM_THRESHOLD."""
    libc = ctypes.CDLL(None)
    libc.mallopt(-4, 0)
    libc.mallopt(-1, -1)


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

    def command(self, side: Side, name: str = "exp") -> list[str]:
        """Writes the recipe too, under that name."""
        recipe, file = with_workers(side.recipe, side.setting.workers), f"{name}.json"
        (self.folder / file).write_text(json.dumps(recipe))
        amp = ["--amp"] * side.amp
        if side.trainer == OURS:
            ranks = ["--nproc", str(side.ranks)] * (side.ranks > 1)
            options = ["--work-dir", "work", "--device", "cpu", "--seed", "0", *ranks, *amp]
            return [str(self.programs / "hookline"), "train", file, *options]
        if side.trainer in SCRIPTS:
            torchrun = [
                "-m",
                "torch.distributed.run",
                f"--nproc-per-node={side.ranks}",
                "--standalone",
                "--local-addr=127.0.0.1",
            ]
            loop = [str(SCRIPTS[side.trainer]), file, *amp]
            return [
                sys.executable,
                *torchrun * (side.ranks > 1),
                *loop,
                *["--channels-last"] * side.setting.channels_last,
                *["--compile"] * side.setting.compiles,
            ]
        # In Python, as the peers insist on tuples.
        (self.folder / f"{name}.py").write_text("".join(f"{key} = {value!r}\n" for key, value in recipe.items()))
        package, options = {
            "mmcv": ("mmcls", ["--device", "cpu", "--seed", "0", *["--no-validate"] * ("evaluation" not in recipe)]),
            "mmengine": ("mmpretrain", ["--cfg-options", "randomness.seed=0"]),
        }[side.trainer]
        script = PACKAGES / side.trainer / package / ".mim/tools/train.py"
        return [sys.executable, str(script), f"{name}.py", "--work-dir", "work", *options]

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
        if len(settings) == 1:
            return replace(side, setting=settings[0])
        sides = {str(index): replace(side, recipe=trial or side.recipe, setting=s) for index, s in enumerate(settings)}
        runs = replace(self, rounds=1).take_short_turns(sides).runs
        return replace(side, setting=sides[min(runs, key=lambda name: median(runs[name][0].gaps()))].setting)

    def take_turns(self, sides: dict[str, Side]) -> "Turns":
        runs: dict[str, list[Run]] = {name: [] for name in sides}
        for _ in range(self.rounds):
            for name, side in sides.items():
                runs[name].append(self.run(side))
        return Turns(sides, runs)

    def take_short_turns(self, sides: dict[str, Side]) -> "Turns":
        """From one line of the log to the next. The last side starts first, so ours is not held through a compile."""
        runs: dict[str, list[Run]] = {name: [] for name in sides}
        commands = [
            (self.command(side, f"exp{index}"), self.folder, self.environment(side))
            for index, side in enumerate(sides.values())
        ]
        for _ in range(self.rounds):
            shutil.rmtree(self.folder / "work", ignore_errors=True)
            for name, run in zip(reversed(sides), watch_in_turns(commands[::-1]), strict=True):
                runs[name].append(run)
        return Turns(sides, runs, is_paired=True)


@dataclass
class Turns:
    sides: dict[str, Side]
    runs: dict[str, list[Run]]
    is_paired: bool = False

    def compare(self, title: str, samples_of: Callable[[Run], list[float]], targets: dict[str, float]) -> Comparison:
        samples = {name: [value for run in runs for value in samples_of(run)] for name, runs in self.runs.items()}
        losses = {name: runs[-1].marks[-1].loss for name, runs in self.runs.items() if OURS in self.runs}
        notes = {name: str(side.setting) for name, side in self.sides.items()}
        return Comparison(title, samples, targets, losses, notes, self.is_paired)
