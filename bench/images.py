"""The image pipeline: its speed on one core beside MMPreTrain's, a very long list, and memory over many epochs."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measure import peak_megabytes

IMAGES = 512
BATCH = 32
ROUNDS = 5
Json = dict[str, Any]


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


def command(
    binary: Path, folder: Path, steps: list[Json], length: Json, workers: int, list_file: str = "list.txt"
) -> list[str]:
    dataset = {"type": "CustomDataset", "ann_file": list_file, "pipeline": steps}
    recipe = {
        "model": {"type": "MLP", "dims": [3 * 224 * 224, 2]},
        "train_dataloader": {"batch_size": BATCH, "num_workers": workers, "dataset": dataset},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0}},
        "train_cfg": length,
        "default_hooks": {"checkpoint": None, "logger": {"interval": IMAGES // BATCH}},
        "work_dir": tempfile.mkdtemp(dir=folder),
    }
    (folder / "exp.json").write_text(json.dumps(recipe))
    return [str(binary), "train", "exp.json", "--device", "cpu"]


def our_speed(binary: Path, folder: Path, steps: list[Json]) -> float:
    run = command(binary, folder, steps, {"max_epochs": 2}, workers=0)
    subprocess.check_output(run, cwd=folder, env={**os.environ, "OMP_NUM_THREADS": "1"})
    work = Path(json.loads((folder / "exp.json").read_text())["work_dir"])
    return BATCH / float(json.loads(next(work.glob("*.log.json")).read_text().splitlines()[-1])["data_time"])


def their_speed(folder: Path, steps: list[Json]) -> float:
    importlib.import_module("cv2").setNumThreads(0)
    importlib.import_module("torch").set_num_threads(1)
    importlib.import_module("mmpretrain.utils").register_all_modules()
    kind = importlib.import_module("mmpretrain.datasets").CustomDataset
    dataset = kind(data_root=str(folder), ann_file="list.txt", pipeline=steps)
    start = time.perf_counter()
    for i in range(IMAGES):
        dataset[i]
    return IMAGES / (time.perf_counter() - start)


def main(binary: Path, folder: Path) -> None:
    write_photos(folder)
    print(f"JPEGs of {statistics.mean(file.stat().st_size for file in folder.glob('*.jpg')) / 1e3:.0f} kB")
    for name, steps in (
        ("OpenCV bilinear", pipeline()),
        ("Pillow bicubic", pipeline(backend="pillow", interpolation="bicubic")),
    ):
        rounds = [(our_speed(binary, folder, steps), their_speed(folder, steps)) for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
        print(f"{name}: {ours:.0f} images/s, and {theirs:.0f} in MMPreTrain: {ours / theirs:.2f} times")

    for epochs in 2, 20:
        peak = peak_megabytes(command(binary, folder, pipeline(), {"max_epochs": epochs}, workers=2), folder)
        print(f"{epochs} epochs: {peak:.0f} MB at the peak")

    with (folder / "long.txt").open("w") as lines:
        lines.writelines(f"./././././././././././././{i % IMAGES}.jpg {i % 2}\n" for i in range(10_000_000))
    start = time.perf_counter()
    peak = peak_megabytes(command(binary, folder, pipeline(), {"max_iters": 1}, 1, "long.txt"), folder)
    size = (folder / "long.txt").stat().st_size / 1e6
    print(f"10 million lines, {size:.0f} MB: {time.perf_counter() - start:.1f} s for one iteration, {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
