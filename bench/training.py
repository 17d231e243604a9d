"""Training, by hookline and by its peers."""

import json
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

import workloads
from comparison import OURS, Comparison
from measure import Run
from trainers import CORES, Bench, Json, Setting, Side, merged
from workloads import ADAMW, ARRAYS, SGD, on_data, stepping, write_start

THREADS = sorted({1, max(CORES // 2, 1), CORES})
LOADERS = [Setting(threads, workers) for threads in THREADS for workers in (0, *THREADS)]
LAYOUTS = [Setting(CORES, channels_last=is_last) for is_last in (True, False)]
SMALL_VIT = workloads.vit(width=192, layers=4, patch=4)
VIT_B = workloads.vit(width=768, layers=12, patch=16)


def milliseconds_a_step(interval: int) -> Callable[[Run], list[float]]:
    return lambda run: [1000 * gap / interval for gap in run.gaps()]


def against_the_loop(bench: Bench, title: str, ours: Side, settings: list[Setting], target: float) -> Comparison:
    interval = ours.recipe["default_hooks"]["logger"]["interval"]
    write_start(bench, ours.recipe)
    trial = merged(ours.recipe, {"train_cfg": {"max_iters": 3 * interval}})
    loop = bench.tuned(replace(ours, trainer="PyTorch"), settings, trial)
    peers = {"PyTorch": loop, "PyTorch, compiled": replace(loop, setting=replace(loop.setting, compiles=True))}
    turns = bench.take_short_turns({OURS: ours, **peers})
    return turns.compare(f"{title}, ms", milliseconds_a_step(interval), dict.fromkeys(peers, target))


def lenet_steps(bench: Bench, steps: int, interval: int) -> Json:
    """Our side loads, resizes and normalizes each image. PyTorch's finds that done."""
    images, labels = workloads.write_fashion(bench)
    workloads.write_normalized(bench, images[:, None], labels)
    recipe = workloads.mmcv_lenet()
    loader = {"num_workers": recipe["data"]["workers_per_gpu"], "dataset": recipe["data"]["train"]}
    return on_data(stepping(recipe["model"], recipe["optimizer"], 128, steps, interval), {"train_dataloader": loader})


def short_lenets(steps: int, interval: int) -> dict[str, Json]:
    older: Json = {
        "runner": {"type": "IterBasedRunner", "max_iters": steps},
        "log_config": {"interval": interval, "hooks": [{"type": "TextLoggerHook"}]},
        "checkpoint_config": None,
        "evaluation": {"interval": steps + 1},
        "custom_hooks": [],
    }
    newer = {key: value for key, value in workloads.mmengine_lenet().items() if not key.startswith(("val", "test"))}
    shortened = stepping({}, {}, 0, steps, interval)
    newer |= {key: shortened[key] for key in ("train_cfg", "default_hooks", "log_processor")}
    return {"mmcv": workloads.mmcv_lenet() | older, "mmengine": newer}


def lenet_recipe(bench: Bench) -> Iterator[Comparison]:
    write_start(bench, lenet_steps(bench, 1, 1))
    trials = short_lenets(steps=120, interval=20)
    recipes = {"mmcv": workloads.mmcv_lenet(), "mmengine": workloads.mmengine_lenet()}
    peers = {name: bench.tuned(Side(name, recipe), LOADERS, trials[name]) for name, recipe in recipes.items()}
    turns = bench.take_turns({OURS: Side(OURS, recipes["mmcv"]), **peers})
    yield turns.compare("LeNet-5, 5 epochs, whole process, s", lambda run: [run.seconds], dict.fromkeys(peers, 2.5))
    frugal = replace(peers["mmcv"], setting=replace(peers["mmcv"].setting, keeps_freed_memory=False))
    peaks = {OURS: [run.peak_megabytes for run in turns.runs[OURS]], "mmcv": [bench.run(frugal).peak_megabytes]}
    yield Comparison("LeNet-5, peak memory, MB", peaks, {"mmcv": 1 / 0.6})


def lenet_step(bench: Bench) -> Iterator[Comparison]:
    settings = [replace(layout, threads=threads) for layout in LAYOUTS for threads in THREADS]
    yield against_the_loop(bench, "LeNet-5, a step", Side(OURS, lenet_steps(bench, 450, 50)), settings, 1)


def launch(bench: Bench) -> Iterator[Comparison]:
    write_start(bench, lenet_steps(bench, 1, 1))
    recipes = short_lenets(steps=1, interval=1)
    peers = {name: Side(name, recipe, Setting(CORES, workers=0)) for name, recipe in recipes.items()}
    turns = bench.take_turns({OURS: Side(OURS, recipes["mmcv"]), **peers})
    yield turns.compare(
        "LeNet-5, launch to first update, s", lambda run: [run.marks[0].seconds], dict.fromkeys(peers, 5)
    )


def mlp_recipes(steps: int, interval: int) -> dict[str, Json]:
    newer = stepping(workloads.PARITY_MLP, SGD, 8, steps, interval) | {"param_scheduler": {"type": "StepLR"}}
    newer["param_scheduler"] |= {"step_size": steps // 2, "by_epoch": False}
    older = {
        "model": workloads.PARITY_MLP,
        "data": {"samples_per_gpu": 8, "train": ARRAYS},
        "sampler": {"type": "DistributedSampler"},
        "optimizer": SGD,
        "optimizer_config": {},
        "lr_config": {"policy": "step", "step": steps // 2, "by_epoch": False},
        "runner": {"type": "IterBasedRunner", "max_iters": steps},
        "log_config": {"interval": interval, "hooks": [{"type": "TextLoggerHook"}]},
        "checkpoint_config": None,
        "workflow": [("train", 1)],
        "load_from": "start.pth",
        "resume_from": None,
        "log_level": "INFO",
    }
    return {"mmcv": older, "mmengine": newer}


def with_our_parts(name: str, recipe: Json) -> Json:
    """The peers have no MLP and no ArrayDataset."""
    collate = {"train_dataloader": {"collate_fn": {"type": "default_collate"}}} if name == "mmengine" else {}
    return merged(recipe, collate | {"custom_imports": {"imports": [f"{name}_parts"]}})


def mlp_iteration(bench: Bench) -> Iterator[Comparison]:
    steps, interval = 20_000, 1000
    workloads.write_features(bench, 8 * steps, width=6, classes=3)
    recipes, trials = mlp_recipes(steps, interval), mlp_recipes(3 * interval, interval)
    write_start(bench, recipes["mmengine"])
    settings = [Setting(threads=1, workers=workers) for workers in (0, 1)]
    peers = {
        name: bench.tuned(Side(name, with_our_parts(name, recipe)), settings, with_our_parts(name, trials[name]))
        for name, recipe in recipes.items()
    }
    turns = bench.take_short_turns({OURS: Side(OURS, recipes["mmcv"], settings[0]), **peers})
    yield turns.compare("The parity MLP, an iteration, ms", milliseconds_a_step(interval), dict.fromkeys(peers, 5))


def resnet_step(bench: Bench) -> Iterator[Comparison]:
    data = workloads.cifar_like(bench)
    ours = Side(OURS, on_data(stepping(workloads.RESNET18, SGD, 16, steps=12, interval=2), data))
    yield against_the_loop(bench, "ResNet-18, a step of 16", ours, LAYOUTS, 1.5)
    # So small a difference shows only if the two take turns step by step, in one process.
    longer = merged(ours.recipe, {"train_cfg": {"max_iters": 40 * bench.rounds}, "log_processor": None})
    (bench.folder / "exp.json").write_text(json.dumps(longer))
    lines = subprocess.check_output([bench.programs / "bench_bare", "exp.json"], cwd=bench.folder, text=True)
    whole, bare = zip(*(map(float, line.split()) for line in lines.splitlines()[2:]), strict=True)
    samples = {OURS: list(whole), "bare forward and backward": list(bare)}
    targets = {"bare forward and backward": 1 / 1.03}
    yield Comparison("ResNet-18, what the runner adds, ms", samples, targets, is_paired=True)


def imagenet_step(bench: Bench, name: str, model: Json, target: float) -> Comparison:
    batch, steps = 8, 8
    workloads.write_noise(bench, batch * steps, side=224)
    ours = Side(OURS, stepping(model, SGD | {"lr": 1e-3}, batch, steps, interval=1))
    return against_the_loop(bench, f"{name}, a step of {batch} at 224 x 224", ours, LAYOUTS, target)


def resnet50_step(bench: Bench) -> Iterator[Comparison]:
    yield imagenet_step(bench, "ResNet-50", workloads.RESNET50, 1.2)


def mobilenet_step(bench: Bench) -> Iterator[Comparison]:
    yield imagenet_step(bench, "MobileNetV2", workloads.MOBILENET, 1.25)


def vit_step(bench: Bench) -> Iterator[Comparison]:
    ours = Side(OURS, on_data(stepping(SMALL_VIT, ADAMW, 16, steps=32, interval=4), workloads.cifar_like(bench)))
    yield against_the_loop(bench, "A small ViT, a step of 16", ours, LAYOUTS, 1.05)


def amp_steps(bench: Bench) -> Iterator[Comparison]:
    data = workloads.cifar_like(bench)
    for name, model, optimizer in ("ResNet-18", workloads.RESNET18, SGD), ("A small ViT", SMALL_VIT, ADAMW):
        ours = Side(OURS, on_data(stepping(model, optimizer, 16, steps=3, interval=1), data), amp=True)
        yield against_the_loop(bench, f"{name} with --amp, a step of 16", ours, LAYOUTS, 4)


def ddp_steps(bench: Bench) -> Iterator[Comparison]:
    layouts = [replace(layout, threads=max(CORES // 2, 1)) for layout in LAYOUTS]
    ours = Side(OURS, lenet_steps(bench, 225, 25), ranks=2)
    yield against_the_loop(bench, "DDP on 2 ranks, LeNet-5, a step", ours, layouts, 1)
    recipe = on_data(stepping(workloads.RESNET18, SGD, 8, steps=12, interval=2), workloads.cifar_like(bench))
    yield against_the_loop(bench, "DDP on 2 ranks, ResNet-18, a step", Side(OURS, recipe, ranks=2), layouts, 1)
    workloads.write_features(bench, 1024, width=2048, classes=10)
    ours = Side(OURS, stepping(workloads.LARGE_MLP, ADAMW, 16, steps=8, interval=1), ranks=2)
    yield against_the_loop(bench, "DDP on 2 ranks, an MLP of 84 M, a step", ours, layouts[1:], 1)


def fsdp_step(bench: Bench) -> Iterator[Comparison]:
    workloads.write_features(bench, 1024, width=2048, classes=10)
    ours = Side(OURS, stepping(workloads.LARGE_MLP, ADAMW, 16, steps=8, interval=1) | workloads.FSDP, ranks=2)
    yield against_the_loop(bench, "FSDP on 2 ranks, an MLP of 84 M, a step", ours, [Setting(max(CORES // 2, 1))], 1)


def checkpoint_pause(bench: Bench) -> Iterator[Comparison]:
    """The steps are short, on two small images, so that a pause stands out. The checkpoint has AdamW's state: 1 GB."""
    period = 12
    workloads.cifar_like(bench)
    saving = {"checkpoint": {"type": "CheckpointHook", "by_epoch": False, "interval": period, "save_last": False}}
    recipe = merged(stepping(VIT_B, ADAMW, 2, steps=3 * period - 1, interval=1), {"default_hooks": saving})
    write_start(bench, recipe)
    theirs = merged(with_our_parts("mmengine", recipe), {"model": {"type": "ArrayClassifier"}})
    turns = bench.take_turns({OURS: Side(OURS, recipe), "mmengine": Side("mmengine", theirs, Setting(CORES, 0))})

    def delays(steps: int) -> Callable[[Run], list[float]]:
        def of(run: Run) -> list[float]:
            gaps = run.gaps()
            usual = median(gaps[: period - 1])
            return [sum(gaps[save - 1 : save - 1 + steps]) - steps * usual for save in (period, 2 * period)]

        return of

    yield turns.compare("A ViT-B checkpoint, the pause, s", delays(1), {"mmengine": 3})
    yield turns.compare("The same with the slower steps while it is written, s", delays(period - 1), {})
