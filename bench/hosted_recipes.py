"""Trains two iterations of a seeded sample of the recipes that `python -m hookline check` accepts, and evaluates them.

    with_peer mmengine bench/hosted_recipes.py dense.jsonl.gz 'mmdet-3*' --count 20

The models, optimizers and hooks are as written, but for pretrained weights. The images are generated, and small for
detectors and segmenters. Recipes for other kinds of annotation than labels, masks and boxes are left out, and so are
EfficientNet-L2, which needs over 24 GB, those that download CLIP, and MMDetection 2's RepPoints, which needs a GPU.
"""

import argparse
import fnmatch
import gzip
import importlib
import json
import math
import multiprocessing
import os
import random
import re
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import torch
from generated_data import CLASSES, IS_NEWER, Json, dicts_in, files_of, replace, without_pretrained, write_data

from hookline.__main__ import main as hookline
from hookline._upstream.compat import prepare_imports

OTHER_DATA = re.compile(
    r"Panoptic|LoadProposals|Track|MOT|ReID|Crowd|Ground|GLIP|Caption|VQA|Retrieval|InShop|MultiLabel|MultiTask|Depth|"
    r"OpenImages|DIORMeta|Dali|OCR|Pose|Face|Video|NuScenes|DetSource|SegSource|Biomedical|Npy|bert|CLIP'|unsup|'Albu|"
    r"BenchMarkMLP|'arch': 'l2'|CLIPGenerator" + ("" if IS_NEWER else "|RepPointsHead")
)
# What upstream cannot run here either: for want of a package, of a file in its repository or of a model in today's
# timm, or as the recipe is not meant to be trained.
NOT_UPSTREAM_EITHER = re.compile(
    "Please install|No such file or directory: './configs|not in model_list|Rep-MLP doesn't|support.*distill"
)
SIDES = (192, 256)
CROP = 64
LOG_CONFIG = {"interval": 1, "hooks": [{"type": "TextLoggerHook", "by_epoch": False}]}


def like(size: Any, side: int) -> Any:
    return size and ([side] * len(size) if isinstance(size, list) else side)


def smaller(scale: Any, sides: list[int]) -> Any:
    if isinstance(scale, list) and isinstance(scale[0], list):
        return [smaller(each, sides) for each in scale]
    return sides if isinstance(scale, list) and max(scale) > 400 else scale


def on_generated_data(dataset: Json, toolbox: str, data: Path, split: str, classes: int) -> Json:
    inner = dataset.get("dataset") or next(iter(dataset.get("datasets", ())), None)
    if inner:
        inner = on_generated_data(inner, toolbox, data, split, classes)
        return dataset | {"dataset": inner} if dataset["type"] == "MultiImageMixDataset" else inner
    own = files_of(toolbox, data, split)
    if dataset["type"] == "ClsDataset":
        own["data_source"].update(type="ClsSourceImageList", list_file=f"{data}/{split}.txt")
    if toolbox in ("mmdet", "mmseg"):
        names = [*CLASSES, *map(str, range(max(classes - 2, toolbox == "mmseg")))]
        coco = json.loads((data / f"{split}.json").read_text())
        coco["categories"] = [{"id": label + 1, "name": name} for label, name in enumerate(names)]
        (data / f"{split}.json").write_text(json.dumps(coco))
        if toolbox == "mmseg" and classes == 2:
            names = names[:2]
            replace(own, seg_map_path=f"{data}/binary_masks", ann_dir=f"{data}/binary_masks")
        replace(own, classes=names, palette=[[0, 0, 0]] * len(names))
        own |= {"data_prefix": own["data_prefix"] | {"seg": f"{data}/masks"}} if toolbox == "mmdet" and IS_NEWER else {}
        own |= {"seg_prefix": f"{data}/masks"} if toolbox == "mmdet" and not IS_NEWER else {}
    kept = ("type", "num_views", "pipelines", "pipeline") if toolbox == "easycv" else ("pipeline", "test_mode")
    own |= {key: dataset[key] for key in kept if key in dataset}
    steps = own.get("pipeline", [])
    if toolbox != "easycv" and not steps[0]["type"].startswith("Load"):
        steps[:0] = [{"type": "LoadImageFromFile"}, {"type": "Resize", "scale" if IS_NEWER else "size": [32, 32]}]
    return own


def shortened(config: Json, toolbox: str, data: Path, iters: int = 2) -> Json:
    without_pretrained(config["model"])
    replace(config["model"], norm_eval=False, teacher_ckpt=None)  # Untrained statistics would not normalise.
    if toolbox == "easycv":
        config["model"]["pretrained"] = False
    counts = [each.get("num_classes") or each.get("num_things_classes") or 2 for each in dicts_in(config["model"])]
    for split in "train", "val":
        owner, key = (config.get(f"{split}_dataloader"), "dataset") if IS_NEWER else (config["data"], split)
        if owner and key in owner:
            given = owner[key][0] if isinstance(owner[key], list) else owner[key]
            owner[key] = on_generated_data(given, toolbox, data, split, max(counts, default=2))
    loaders = [config.get(key) for key in ("train_dataloader", "val_dataloader", "data")]
    if toolbox in ("mmdet", "mmseg") and "SSD" not in repr(config["model"]):  # Its layers fit one size.
        sides = [256, 192] if toolbox == "mmdet" else [CROP * 2, CROP]
        for step in dicts_in(loaders):
            if re.search("Resize|Aug", step.get("type", "")):
                replace(step, **dict.fromkeys(("scale", "scales", "img_scale"), lambda given: smaller(given, sides)))
    if toolbox == "mmseg":
        sizes = dict.fromkeys(("crop_size", "size", "img_size"), lambda size: like(size, CROP))
        replace([loaders, config["model"]], **sizes)
        replace(config["model"].get("test_cfg"), stride=[CROP, CROP])
    replace(loaders, samples_per_gpu=lambda size: min(size, 2), imgs_per_gpu=2, batch_size=lambda size: min(size, 2))
    replace(loaders, workers_per_gpu=0, num_workers=0, persistent_workers=False)
    replace(loaders, use_repeated_augment_sampler=False, reduce_zero_label=False)
    if "DCN" in repr(config["model"]):  # From random weights, the offsets' gradients explode.
        config["optim_wrapper" if IS_NEWER else "optimizer_config"]["clip_grad" if IS_NEWER else "grad_clip"] = {
            "max_norm": 35
        }
    if IS_NEWER:
        config["train_cfg"] = {"by_epoch": False, "max_iters": iters, "val_interval": iters}
        config["default_hooks"] |= {"checkpoint": None, "logger": {"type": "LoggerHook", "interval": 1}}
        metrics: Json = {
            "mmdet": {
                "type": "CocoMetric",
                "ann_file": f"{data}/val.json",
                "metric": "proposal_fast" if config["model"]["type"] == "RPN" else "bbox",
            },
            "mmseg": {"type": "IoUMetric"},
        }
        config["val_evaluator"] = metrics.get(toolbox, {"type": "Accuracy"})
        config["param_scheduler"] = {"type": "ConstantLR", "factor": 1e-3, "by_epoch": False, "end": 100}
    else:
        config |= {"runner": {"type": "IterBasedRunner", "max_iters": iters}, "total_epochs": None, "sampler": None}
        config |= {"checkpoint_config": None, "checkpoint_sync_export": False, "log_config": LOG_CONFIG}
        config["lr_config"] = {"policy": "fixed", "warmup": "constant", "warmup_iters": 100, "warmup_ratio": 1e-3}
        if "eval_pipelines" in config and "val" in config["data"]:
            config["eval_pipelines"] = [{"data": config["data"]["val"], "evaluators": [{"type": "ClsEvaluator"}]}]
            config["eval_config"] = {"interval": iters}
        elif toolbox != "easycv":
            config["evaluation"] = {"interval": iters} | ({"pre_eval": True} if toolbox == "mmseg" else {})
            config["evaluation"] |= {"metric": "proposal_fast"} if config["model"]["type"] == "RPN" else {}
    return config | {"load_from": None, "resume_from": None, "seed": 0}


def run(words: list[str], log: Path) -> int:
    """In a fork, which has the imports already."""

    def in_fork() -> None:
        with log.open("w", buffering=1) as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            sys.argv = ["hookline", *words]
            os._exit(hookline())

    fork = multiprocessing.get_context("fork").Process(target=in_fork)
    fork.start()
    fork.join()
    return fork.exitcode or 0


def fault_of(config: Json, toolbox: str, scratch: Path) -> str | None:
    """An empty one if the recipe is not accepted."""
    file, log = scratch / "recipe.json", scratch / "output"
    file.write_text(json.dumps(config))
    if run(["check", str(file)], log) != 0:
        return ""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        file.write_text(json.dumps(shortened(config, toolbox, scratch / "data")))
        if status := run(["train", str(file), "--work-dir", folder], log):
            if reason := NOT_UPSTREAM_EITHER.search(log.read_text().splitlines()[-1]):
                print(f"left out: {reason.string}", flush=True)
                return ""
            return f"status {status}:\n" + textwrap.indent("\n".join(log.read_text().splitlines()[-12:]), "    ")
        lines = [json.loads(line) for line in next(Path(folder).glob("*.log.json")).read_text().splitlines()]
    losses = [line["loss"] for line in lines if line.get("mode") == "train"]
    return None if len(losses) == 2 and all(map(math.isfinite, losses)) else f"its losses are {losses}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help='lines of {"project", "path", "config"}, gzipped')
    parser.add_argument("project", help="a pattern that matches one toolbox's")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--only", default="*", help="a pattern for the recipes' paths")
    options = parser.parse_args()
    with gzip.open(options.corpus, "rt") as lines:
        recipes = [each for each in map(json.loads, lines) if fnmatch.fnmatch(each["project"], options.project)]
    recipes = [each for each in recipes if fnmatch.fnmatch(each["path"], options.only)]
    toolbox = recipes[0]["project"].partition("-")[0]
    torch.set_num_threads(1)  # A fork cannot use its parent's threads.
    prepare_imports()
    for part in "models", "datasets", "apis":
        importlib.import_module(f"{toolbox}.{part}")
    random.Random(0).shuffle(recipes)
    faults: list[str | None] = []
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch, "data"), SIDES, val_images=2)
        for recipe in (each for each in recipes if not OTHER_DATA.search(repr(each["config"]))):
            if len(faults) < options.count and (fault := fault_of(recipe["config"], toolbox, Path(scratch))) != "":
                faults.append(fault)
                print(f"{recipe['path']}: {fault or 'sound'}", flush=True)
    print(f"{faults.count(None)} of {len(faults)} are sound")
    return any(faults)


if __name__ == "__main__":
    sys.exit(main())
