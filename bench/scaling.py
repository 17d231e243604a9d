"""How hookline's own time and memory grow: with the work, with the length of a run, and with the ranks."""

from collections.abc import Iterator

import workloads
from comparison import OURS, Comparison
from trainers import Bench, Json, Setting, Side, merged
from workloads import ADAMW, ARRAYS, PARITY_MLP, SGD, stepping

SHARDED_SHARES = {2: 0.65, 4: 0.4}


def saving_run(model: Json, batch: int, steps: int, saves: int = 1) -> Json:
    saving = {"default_hooks": {"checkpoint": {"by_epoch": False, "interval": steps // saves}}, "load_from": None}
    return merged(stepping(model, ADAMW, batch, steps, interval=steps), saving)


def with_parameters(bench: Bench, times: int) -> Json:
    workloads.write_features(bench, 256, width=1024, classes=10)
    return saving_run({"type": "MLP", "dims": [1024, 8192 * times, 10]}, batch=16, steps=10)


def with_tensors(bench: Bench, times: int) -> Json:
    """Each has a group of its own too."""
    workloads.write_features(bench, 256, width=8, classes=8)
    recipe = saving_run({"type": "MLP", "dims": [8] * (1000 * times + 1)}, batch=8, steps=10)
    schedule = {"type": "CosineAnnealingLR", "by_epoch": False}
    return merged(recipe, {"optim_wrapper": {"paramwise_cfg": {"bias_decay_mult": 0}}, "param_scheduler": schedule})


def with_hooks(bench: Bench, times: int) -> Json:
    workloads.write_features(bench, 256, width=6, classes=3)
    return saving_run(PARITY_MLP, batch=8, steps=1000) | {"custom_hooks": [{"type": "ThroughputHook"}] * 1000 * times}


def with_samples(bench: Bench, times: int) -> Json:
    samples = 200_000 * times
    workloads.write_features(bench, samples, width=32, classes=3)
    return saving_run({"type": "MLP", "dims": [32, 32, 3]}, batch=200, steps=samples // 200)


def growth(bench: Bench) -> Iterator[Comparison]:
    """Whole runs, since what grows too fast is as likely to be in the set-up or the checkpoint as in the steps."""
    for what, prepare in {
        "8.5 M parameters": with_parameters,
        "2,000 tensors": with_tensors,
        "1,000 hooks": with_hooks,
        "200,000 samples": with_samples,
    }.items():
        runs = {times: bench.take_turns({OURS: Side(OURS, prepare(bench, times))}).runs[OURS] for times in (10, 1)}
        for quantity, field in ("time, s", "seconds"), ("peak memory, MB", "peak_megabytes"):
            larger, smaller = ([getattr(run, field) for run in each] for each in runs.values())
            yield Comparison(f"From {what}: {quantity}", {"ten times as many": larger, what: smaller}, {what: 0.1})


def endurance(bench: Bench) -> Iterator[Comparison]:
    """With a schedule, an average, two loggers, worker threads, 100 evaluations and 100 checkpoints."""
    steps, lines = 1_000_000, 100
    workloads.write_features(bench, 8000, width=6, classes=3)
    changes = {
        "load_from": None,
        "param_scheduler": {"type": "CosineAnnealingLR", "by_epoch": False},
        "custom_hooks": [{"type": "EMAHook"}, {"type": "TensorboardLoggerHook", "interval": 100}],
        "default_hooks": {"checkpoint": {"by_epoch": False, "interval": steps // lines, "max_keep_ckpts": 2}},
        "val_dataloader": {"batch_size": 500, "dataset": ARRAYS},
        "val_evaluator": {"type": "Accuracy"},
        "train_cfg": {"val_interval": steps // lines},
    }
    run = bench.run(Side(OURS, merged(stepping(PARITY_MLP, SGD, 8, steps, steps // lines), changes)))
    sizes = [mark.megabytes for mark in run.marks[:-1]]  # At the last, the process is ending.
    samples = {"the last tenth": sizes[-10:], "the second tenth": sizes[10:20]}
    yield Comparison("Memory over a million iterations, MB", samples, {"the second tenth": 0.99})


def sharding(bench: Bench) -> Iterator[Comparison]:
    workloads.write_features(bench, 1024, width=2048, classes=10)
    wrappers = {"FSDP": workloads.FSDP, "DDP": {}}
    for saves in True, False:
        recipe = saving_run(workloads.LARGE_MLP, batch=16, steps=6, saves=3)
        recipe = merged(
            recipe, {"default_hooks": {"logger": {"interval": 1}} | ({} if saves else {"checkpoint": None})}
        )
        for ranks, share in SHARDED_SHARES.items():
            idle = bench.run(Side(OURS, merged(recipe, {"model": {"dims": [2048, 2, 10]}}), ranks=ranks)).peak_megabytes
            runs = {
                name: bench.run(Side(OURS, recipe | wrapper, Setting(), ranks)) for name, wrapper in wrappers.items()
            }
            peaks = {name: [run.peak_megabytes - idle] for name, run in runs.items()}
            title = f"An MLP of 84 M on {ranks} ranks, {'saving every 2 steps' if saves else 'without saving'}"
            yield Comparison(f"{title}: MB above an idle rank", peaks, {"DDP": 1 / share} if saves else {})
            if not saves:
                yield Comparison("The same: a step, s", {name: run.gaps() for name, run in runs.items()}, {})


def large_model(bench: Bench) -> Iterator[Comparison]:
    """500 M parameters on 4 ranks, from the start to a checkpoint, and from a resume to the next."""
    width, layers, ranks = 4096, 30, 4
    workloads.write_features(bench, 256, width, classes=10)
    model = workloads.LARGE_MLP | {"dims": [width] * (layers + 1) + [10]}
    block = width * width * 4 / 2**20
    limit = 1.5 * 4 * layers * block / ranks + block  # The state is weights, gradients and AdamW's two averages.
    recipe = saving_run(model, batch=8, steps=2, saves=1) | workloads.FSDP
    first = bench.run(Side(OURS, recipe, ranks=ranks)).peak_megabytes
    (bench.folder / "work/iter_2.pth").replace(bench.folder / "saved.pth")
    longer = merged(recipe, {"resume": True, "load_from": "saved.pth", "train_cfg": {"max_iters": 4}})
    for title, peak in (
        ("a new run", first),
        ("a resumed run", bench.run(Side(OURS, longer, ranks=ranks)).peak_megabytes),
    ):
        peaks = {OURS: [peak], "the limit": [limit]}
        yield Comparison(f"500 M parameters on 4 ranks, {title}: the largest rank, MB", peaks, {"the limit": 1})
