"""Trains two iterations of each distinct model and pipeline among the recipes that `hookline check` accepts.

The images are generated, the weights start at random, and the optimizer is plain SGD. Each run ends with an evaluation.
"""

import argparse
import gzip
import json
import math
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]


def write_data(folder: Path, count: int) -> None:
    """So many training images in each of the three forms, and one for validation."""
    folder.mkdir()
    chance = np.random.default_rng(0)
    for i in range(count):
        (folder / f"{i}.ppm").write_bytes(b"P6 500 375 255\n" + chance.bytes(500 * 375 * 3))
    for name, length in ("train", count), ("val", 1):
        (folder / f"{name}.txt").write_text("".join(f"{i}.ppm {i % 2}\n" for i in range(length)))
        stem = "train" if name == "train" else "t10k"
        (folder / f"{stem}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 0x803, length, 28, 28) + chance.bytes(length * 784)
        )
        (folder / f"{stem}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, length) + bytes(length))
        (folder / f"{name if name == 'train' else 'test'}.bin").write_bytes((b"\0\1" + chance.bytes(3072)) * length)


def without_pretrained(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: without_pretrained(member) for key, member in value.items()}
    if "Pretrained" in json.dumps(kept.get("init_cfg")):
        del kept["init_cfg"]
    return kept | ({"pretrained": False} if kept.get("type") == "Classification" else {})


def generated(dataset: Json, split: str, folder: str) -> Json:
    """The same pipeline, on our files."""
    kind = dataset.get("data_source", dataset)["type"]
    source: Json = {"type": "CustomDataset", "data_prefix": folder, "ann_file": f"{folder}/{split}.txt"}
    if "cifar" in kind.lower() or kind == "MNIST":
        source = {"type": "MNIST" if kind == "MNIST" else "CIFAR100", "data_prefix": folder}
    if "data_source" in dataset:
        lists = {"type": "ClsSourceImageList", "root": folder, "list_file": f"{folder}/{split}.txt"}
        source = {
            "type": "ClsDataset",
            "data_source": {"type": "ClsSourceCifar100", "root": folder} if "Cifar" in kind else lists,
        }
    return {**source, "pipeline": dataset["pipeline"]}


def shortened(recipe: Json) -> tuple[Json, list[str]]:
    """A recipe of two iterations, and what is distinct in it."""
    model = without_pretrained(recipe["model"])
    # Only BatchNorm and mixing need a second sample, and the transformers are large.
    batch = 1 if "patch_size" in model["backbone"] and not model.get("neck") else 2
    is_mmengine = "optim_wrapper" in recipe
    splits = {
        split: (recipe.get(f"{split}_dataloader") or {}).get("dataset") if is_mmengine else recipe["data"].get(split)
        for split in ("train", "val")
    }
    datasets = {split: generated(data, split, f"data{batch}") for split, data in splits.items() if data}
    optimizer = {"type": "SGD", "lr": 1e-4}
    short: Json = {"model": model, "data_preprocessor": recipe.get("data_preprocessor")}
    if is_mmengine:
        short |= {f"{split}_dataloader": {"batch_size": batch, "dataset": data} for split, data in datasets.items()}
        short |= {"optim_wrapper": {"optimizer": optimizer}, "train_cfg": {"max_epochs": 1}}
        short |= {
            "val_evaluator": {"type": "Accuracy"},
            "default_hooks": {"checkpoint": None, "logger": {"interval": 1}},
        }
    else:
        short |= {"data": {"samples_per_gpu": batch, **datasets}, "optimizer": optimizer, "total_epochs": 1}
        short |= {"checkpoint_config": None, "log_config": {"interval": 1}}
    parts = [model, *([data["pipeline"], short["data_preprocessor"]] for data in datasets.values())]
    return short, [json.dumps([is_mmengine, part], sort_keys=True) for part in parts]


def fault_of(binary: Path, recipe: Json, folder: Path) -> str | None:
    (folder / "exp.json").write_text(json.dumps(recipe))
    with tempfile.TemporaryDirectory(dir=folder) as work:
        command = [str(binary), "train", "exp.json", "--work-dir", work, "--seed", "0"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return f"status {done.returncode}: {done.stderr.strip()}"
        records = map(json.loads, next(Path(work).glob("*.log.json")).read_text().splitlines())
        losses = [record["loss"] for record in records if record.get("mode") == "train"]
    return None if len(losses) == 2 and all(map(math.isfinite, losses)) else f"the losses are {losses}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda name: Path(name).resolve())
    parser.add_argument("recipes", help="a .jsonl.gz file, with a path and a config on each line")
    options = parser.parse_args()
    with gzip.open(options.recipes, "rt") as lines:
        recipes = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for batch in (1, 2):
            write_data(folder / f"data{batch}", 2 * batch)
        for i, recipe in enumerate(recipes):
            (folder / f"{i}.json").write_text(json.dumps(recipe["config"]))
        check = [options.binary, "check", "--json", *(f"{i}.json" for i in range(len(recipes)))]
        reports = subprocess.run(check, cwd=folder, capture_output=True, text=True, check=False).stdout.splitlines()
        accepted = [
            recipe for recipe, line in zip(recipes, reports, strict=True) if not json.loads(line)["unsupported"]
        ]
        seen: set[str] = set()
        faults = []
        for recipe in accepted:
            short, parts = shortened(recipe["config"])
            if seen.issuperset(parts):
                continue
            seen.update(parts)
            start = time.perf_counter()
            faults.append(fault_of(options.binary, short, folder))
            print(f"{time.perf_counter() - start:5.0f} s  {recipe['path']}  {faults[-1] or 'ok'}", flush=True)
    print(f"{len(accepted)} accepted recipes, covered by {len(faults)} runs, of which {faults.count(None)} are sound")
    return 0 if faults and not any(faults) else 1


if __name__ == "__main__":
    sys.exit(main())
