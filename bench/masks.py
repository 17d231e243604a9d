"""MMSegmentation's training pipeline for Cityscapes: its speed on one core, here and there."""

import importlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from comparison import OURS, Comparison
from trainers import Bench, Json, Setting, Side, keep_freed_memory

from hookline._upstream.compat import prepare_imports

SCENES = 4
SAMPLES = 64
BATCH = 2
STEPS: list[Json] = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations"},
    {"type": "RandomResize", "scale": (2048, 1024), "ratio_range": (0.5, 2.0), "keep_ratio": True},
    {"type": "RandomCrop", "crop_size": (512, 1024), "cat_max_ratio": 0.75},
    {"type": "RandomFlip", "prob": 0.5},
    {"type": "PhotoMetricDistortion"},
    {"type": "PackSegInputs"},
]


def write_scenes(folder: Path) -> Json:
    """2048 x 1024 PNGs of 1.9 MB, and masks with regions of its 19 classes. Returns the dataset."""
    cv2, pillow = importlib.import_module("cv2"), importlib.import_module("PIL.Image")
    chance = np.random.default_rng(0)

    def noise(scale: int, channels: int) -> "np.typing.NDArray[np.float64]":
        return np.asarray(cv2.resize(chance.normal(size=(1024 // scale, 2048 // scale, channels)), (2048, 1024)))

    for i in range(SCENES):
        image = 110 + sum(strength * noise(scale, 3) for scale, strength in ((2, 1.5), (8, 6), (32, 20), (128, 30)))
        pillow.fromarray(np.clip(image, 0, 255).astype("uint8")).save(folder / f"{i}_leftImg8bit.png")
        labels = noise(256, 20).argmax(2).astype("uint8")
        pillow.fromarray(np.where(labels < 19, labels, 255)).save(folder / f"{i}_gtFine_labelTrainIds.png")
    (folder / "list.txt").write_text("".join(f"{i % SCENES}\n" for i in range(SAMPLES)))
    folders = {"img_path": str(folder), "seg_map_path": str(folder)}
    return {
        "type": "CityscapesDataset",
        "data_prefix": folders,
        "ann_file": str(folder / "list.txt"),
        "pipeline": STEPS,
    }


def our_time(bench: Bench, dataset: Json) -> float:
    """It includes putting the images into a batch, which theirs does not."""
    backbone = {"type": "ResNet", "depth": 10, "stem_channels": 1, "base_channels": 1, "num_stages": 1}
    head = {"type": "FCNHead", "in_channels": 1, "channels": 1, "num_classes": 19}
    recipe = {
        "model": {
            "type": "EncoderDecoder",
            "backbone": backbone,
            "decode_head": head,
            "data_preprocessor": {"size": 1},
        },
        "train_dataloader": {"batch_size": BATCH, "dataset": dataset},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0}},
        "train_cfg": {"max_epochs": 1},
        "default_hooks": {"checkpoint": None, "logger": {"interval": SAMPLES // BATCH}},
    }
    bench.run(Side(OURS, recipe, Setting(threads=1, workers=0)))
    last_line = next(bench.folder.glob("work/*.log.json")).read_text().splitlines()[-1]
    return 1000 * float(json.loads(last_line)["data_time"]) / BATCH


def their_time(dataset: Json) -> float:
    importlib.import_module("cv2").setNumThreads(0)
    importlib.import_module("torch").set_num_threads(1)
    importlib.import_module("mmseg.utils").register_all_modules()
    samples = importlib.import_module("mmseg.registry").DATASETS.build(dataset)
    start = time.perf_counter()
    for i in range(SAMPLES):
        samples[i]
    return 1000 * (time.perf_counter() - start) / SAMPLES


def cityscapes_pipeline(bench: Bench) -> Iterator[Comparison]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    prepare_imports()
    keep_freed_memory()
    dataset = write_scenes(bench.folder)
    rounds = [(our_time(bench, dataset), their_time(dataset)) for _ in range(bench.rounds)]
    samples = dict(zip((OURS, "MMSegmentation"), map(list, zip(*rounds, strict=True)), strict=True))
    yield Comparison(
        "A Cityscapes image and its mask through the training pipeline, ms", samples, {"MMSegmentation": 1.5}
    )
