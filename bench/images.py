"""The image pipeline: its speed on one core beside MMPreTrain's, and its memory."""

import importlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from comparison import OURS, Comparison
from trainers import Bench, Json, Setting, Side, keep_freed_memory

IMAGES = 512
BATCH = 32


def write_photos(folder: Path) -> None:
    """500 x 375 JPEGs with detail at every scale, of about the size of ImageNet's."""
    cv2 = importlib.import_module("cv2")
    chance = np.random.default_rng(0)
    for i in range(IMAGES):
        layers = (cv2.resize(chance.normal(0, 25, (375 // n, 500 // n, 3)), (500, 375)) for n in (2, 8, 25, 75))
        cv2.imwrite(str(folder / f"{i}.jpg"), np.clip(120 + sum(layers), 0, 255).astype("uint8"))
    (folder / "list.txt").write_text("".join(f"{i}.jpg {i % 2}\n" for i in range(IMAGES)))


def pipeline(**resizing: str) -> list[Json]:
    crop = {"type": "RandomResizedCrop", "scale": 224, **resizing}
    return [{"type": "LoadImageFromFile"}, crop, {"type": "RandomFlip", "prob": 0.5}, {"type": "PackInputs"}]


def reading(steps: list[Json], length: Json, setting: Setting, list_file: str = "list.txt") -> Side:
    dataset = {"type": "CustomDataset", "ann_file": list_file, "pipeline": steps}
    recipe = {
        "model": {"type": "MLP", "dims": [3 * 224 * 224, 2]},
        "train_dataloader": {"batch_size": BATCH, "dataset": dataset},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0}},
        "train_cfg": length,
        "default_hooks": {"checkpoint": None, "logger": {"interval": IMAGES // BATCH}},
    }
    return Side(OURS, recipe, setting)


def our_time(bench: Bench, steps: list[Json]) -> float:
    """It includes putting the images into a batch, which theirs does not."""
    bench.run(reading(steps, {"max_epochs": 2}, Setting(threads=1, workers=0)))
    last_line = next(bench.folder.glob("work/*.log.json")).read_text().splitlines()[-1]
    return 1000 * float(json.loads(last_line)["data_time"]) / BATCH


def their_time(folder: Path, steps: list[Json]) -> float:
    importlib.import_module("cv2").setNumThreads(0)
    importlib.import_module("torch").set_num_threads(1)
    importlib.import_module("mmpretrain.utils").register_all_modules()
    kind = importlib.import_module("mmpretrain.datasets").CustomDataset
    dataset = kind(data_root=str(folder), ann_file="list.txt", pipeline=steps)
    start = time.perf_counter()
    for i in range(IMAGES):
        dataset[i]
    return 1000 * (time.perf_counter() - start) / IMAGES


def jpeg_pipelines(bench: Bench) -> Iterator[Comparison]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    keep_freed_memory()
    write_photos(bench.folder)
    for name, steps, target in (
        ("OpenCV's bilinear", pipeline(), 1.4),
        ("Pillow's bicubic", pipeline(backend="pillow", interpolation="bicubic"), 1.8),
    ):
        rounds = [(our_time(bench, steps), their_time(bench.folder, steps)) for _ in range(3 * bench.rounds)]
        samples = dict(zip((OURS, "MMPreTrain"), map(list, zip(*rounds, strict=True)), strict=True))
        yield Comparison(f"A JPEG, cropped with {name} and flipped, ms", samples, {"MMPreTrain": target})


def memory(bench: Bench) -> Iterator[Comparison]:
    write_photos(bench.folder)
    sides = {f"{epochs} epochs": reading(pipeline(), {"max_epochs": epochs}, Setting(workers=2)) for epochs in (20, 2)}
    yield Comparison(
        "JPEGs, peak memory, MB", {name: [bench.run(side).peak_megabytes] for name, side in sides.items()}, {}
    )
    with (bench.folder / "long.txt").open("w") as lines:
        lines.writelines(f"./././././././././././././{i % IMAGES}.jpg {i % 2}\n" for i in range(10_000_000))
    run = bench.run(reading(pipeline(), {"max_iters": 1}, Setting(), "long.txt"))
    yield Comparison("One iteration on a list of 10 million lines, s", {OURS: [run.seconds]}, {})
    yield Comparison("The same: peak memory, MB", {OURS: [run.peak_megabytes]}, {})
