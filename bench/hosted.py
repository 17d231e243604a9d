"""Python modules and DataLoaders on our engine, beside other trainers of the same objects."""

import json
import subprocess
from collections.abc import Iterator
from statistics import fmean

import workloads
from comparison import OURS, Comparison
from trainers import Bench, Setting, Side, merged
from training import LAYOUTS, milliseconds_a_step, mlp_recipes, with_our_parts
from workloads import PARITY_MLP, SGD, stepping, write_start


def mlp_iteration(bench: Bench) -> Iterator[Comparison]:
    steps, interval = 20_000, 1000
    workloads.write_features(bench, 8 * steps, width=6, classes=3)
    recipe, trial = (mlp_recipes(count, interval)["mmengine"] for count in (steps, 3 * interval))
    write_start(bench, recipe)
    settings = [Setting(threads=1, workers=workers) for workers in (0, 1)]
    peers = {
        name: bench.tuned(Side(name, with_our_parts("mmengine", recipe)), settings, with_our_parts("mmengine", trial))
        for name in ("mmengine", "Lightning")
    }
    turns = bench.take_short_turns({OURS: Side("hosted", recipe, settings[0]), **peers})
    title = "The parity MLP as a Python module, an iteration, ms"
    yield turns.compare(title, milliseconds_a_step(interval), dict.fromkeys(peers, 2))


def resnet_step(bench: Bench) -> Iterator[Comparison]:
    """The kernels are the same, so the difference shows only if the two take turns step by step, in one process."""
    workloads.cifar_like(bench)
    trial = stepping(workloads.RESNET18, SGD, 16, steps=8, interval=2)
    write_start(bench, trial)
    setting = bench.tuned(Side("PyTorch", trial), LAYOUTS).setting
    recipe = merged(trial, {"train_cfg": {"max_iters": 40 * bench.rounds}, "log_processor": None})
    side = Side("hosted and plain", recipe, setting)
    lines = subprocess.check_output(bench.command(side), cwd=bench.folder, env=bench.environment(side), text=True)
    steps = [json.loads(line) for line in lines.splitlines()[2:]]
    yield Comparison(
        "ResNet-18 as a Python module, a step of 16, ms",
        {name: [step[name]["ms"] for step in steps] for name in (OURS, "PyTorch")},
        {"PyTorch": 1},
        {name: fmean(step[name]["loss"] for step in steps) for name in (OURS, "PyTorch")},
        {"PyTorch": str(setting)},
        is_paired=True,
    )


def endurance(bench: Bench) -> Iterator[Comparison]:
    """With a schedule, an average, two loggers, 100 passes over the data, 100 evaluations and 100 checkpoints."""
    steps, interval = 100_000, 1000
    workloads.write_features(bench, 8 * interval, width=6, classes=3)
    recipe = stepping(PARITY_MLP, SGD, 8, steps, interval)
    write_start(bench, recipe)
    changes = {
        "param_scheduler": {"type": "CosineAnnealingLR", "by_epoch": False},
        "custom_hooks": [{"type": "EMAHook"}, {"type": "TensorboardLoggerHook", "interval": 100}],
        "default_hooks": {"checkpoint": {"by_epoch": False, "interval": interval, "max_keep_ckpts": 2}},
        "val_evaluator": [],
        "train_cfg": {"val_interval": interval},
    }
    run = bench.run(Side("hosted", merged(recipe, changes), Setting(threads=1, workers=0)))
    sizes = [mark.megabytes for mark in run.marks[:-2]]  # At the last, the process is ending.
    tenth = len(sizes) // 10
    samples = {"the last tenth": sizes[-tenth:], "the second tenth": sizes[tenth : 2 * tenth]}
    yield Comparison("Memory over 100,000 iterations of a Python module, MB", samples, {"the second tenth": 0.99})
