"""Exports models, trains each for 5 steps here and in Python from the same weights and batches, and compares them.

It exits 0 only if the losses and the weights agree to 1e-4 on LibTorch's kernels, and the first loss does on ours,
whose other rounding the later steps amplify. Times and memory are reported beside them, and are from ours.
"""

import argparse
import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from exported_models import ALL, CLASSES, SAMPLES, SMALL, TINY, Case, make_case
from measure import peak_megabytes
from torch import Tensor, nn

from hookline_export import ExportError, export, load_checkpoint
from hookline_export.tracing import last_features

TOLERANCE = 1e-4
BATCH = 4  # The fifth batch is short.
SEED = 3
LOSS_SCALE = 2**10  # Low enough that the first of so few steps are not skipped.
# Powers of two, whose products are exact. With others, PyTorch's fused multiply-add rounds a weight's last bit
# otherwise than our update does, and BatchNorm over so few samples makes 0.1 of that within five steps.
SGD: dict[str, Any] = {"lr": 2**-10, "momentum": 0.9, "weight_decay": 2**-13}


class Classifier(nn.Module):
    """What ImageClassifier makes of a backbone and a LinearClsHead. It draws what they draw."""

    def __init__(self, backbone: nn.Module, width: int) -> None:
        super().__init__()
        self.backbone = backbone
        linear = nn.Linear(width, CLASSES)
        nn.init.normal_(linear.weight, std=0.01)
        nn.init.zeros_(linear.bias)
        self.head = nn.ModuleDict({"fc": linear})

    def forward(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        features = last_features(self.backbone(inputs))
        if features.dim() == 4:
            features = nn.functional.adaptive_avg_pool2d(features, 1).flatten(1)
        return {"loss": nn.functional.cross_entropy(self.head["fc"](features), labels)}


def train_in_python(name: str) -> None:
    """In the folder that `prepare` has filled."""
    case = make_case(name)
    recipe = json.loads(Path("exp.json").read_text())
    model_config, amp = recipe["model"], recipe.get("optimizer_config")
    torch.manual_seed(SEED)
    model = Classifier(case.module, model_config["head"]["in_channels"]) if case.is_backbone else case.module
    model.train()
    optimizer = torch.optim.SGD(model.parameters(), **SGD)
    scaler = torch.amp.GradScaler("cpu", init_scale=LOSS_SCALE, enabled=bool(amp))
    losses, seconds = [], []
    for first in range(0, SAMPLES, BATCH):
        start = time.perf_counter()
        batch = {key: field[first : first + BATCH].clone() for key, field in case.fields.items()}
        with torch.autocast("cpu", getattr(torch, amp["dtype"])) if amp else contextlib.nullcontext():
            loss = (case.call(model, **batch) if case.call else model(**batch))["loss"]
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    torch.save({"state_dict": model.state_dict(), "losses": losses, "seconds": seconds}, "python.pth")


def prepare(case: Case, folder: Path) -> nn.Module:
    """Writes the export, the data and the recipe. Returns a model that the checkpoint must fit."""
    example = {key: field[:2] for key, field in case.fields.items()}
    if case.example_length:
        example = {key: field[:, : case.example_length] for key, field in example.items()}
    dynamic = {key: [1] for key in example if case.example_length}
    batch = example["inputs"] if case.is_backbone else example
    export(case.module, batch, folder / "model.pt2", call=case.call, dynamic=dynamic)
    torch.save(case.fields, folder / "data.pth")
    config: dict[str, Any] = {"type": "ExportedModel", "file": "model.pt2"}
    model = case.module
    if case.is_backbone:
        model.eval()
        with torch.no_grad():
            width = last_features(model(example["inputs"])).shape[1]
        head = {"type": "LinearClsHead", "in_channels": width, "num_classes": CLASSES, "with_avg_pool": True}
        config = {"type": "ImageClassifier", "backbone": {**config, "type": "ExportedBackbone"}, "head": head}
        model = Classifier(model, width)
    recipe = {
        "model": config,
        "data": {"samples_per_gpu": BATCH, "shuffle": False, "train": {"type": "ArrayDataset", "arrays": "data.pth"}},
        "optimizer": {"type": "SGD", **SGD},
        "total_epochs": 1,
        "log_config": {"interval": 1},
        "device": "cpu",
        "seed": SEED,
    }
    (folder / "exp.json").write_text(json.dumps(recipe))
    return model


def set_precision(folder: Path, dtype: str) -> None:
    """On the kernels that Python uses, since emulation sums in another order."""
    recipe = json.loads((folder / "exp.json").read_text())
    amp = {"dtype": dtype, "loss_scale": {"init_scale": LOSS_SCALE}, "cpu_half": "native"}
    (folder / "exp.json").write_text(json.dumps({**recipe, "optimizer_config": amp}))


def train_here(command: list[str], folder: Path) -> tuple[float, list[dict[str, Any]]]:
    """The peak memory, and the log's records."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    peak = peak_megabytes(command, folder)
    lines = next(folder.glob("run/*.log.json")).read_text().splitlines()
    return peak, [record for record in map(json.loads, lines) if record.get("mode") == "train"]


def largest_gap(checkpoint: Path, theirs: dict[str, Tensor]) -> float:
    ours = torch.load(checkpoint)["state_dict"]
    assert list(ours) == list(theirs)
    return float(torch.stack([(ours[key].double() - value).abs().max() for key, value in theirs.items()]).max())


def compare(binary: Path, name: str, model: nn.Module, folder: Path, rounds: int, amp: str | None) -> bool:
    if amp:
        set_precision(folder, amp)
    ours_command = [str(binary), "train", "exp.json", "--work-dir", "run", *(["--amp"] if amp else [])]
    in_python = [sys.executable, str(Path(__file__).resolve()), str(binary), "--in-python", name]
    our_seconds: list[float] = []
    their_seconds: list[float] = []
    for _ in range(rounds):
        our_peak, records = train_here(ours_command, folder)
        their_peak = peak_megabytes(in_python, folder)
        theirs = torch.load(folder / "python.pth")
        # The first step warms up, and the last has another shape.
        our_seconds += [record["time"] for record in records[1:-1]]
        their_seconds += theirs["seconds"][1:-1]

    first_gap = abs(records[0]["loss"] - theirs["losses"][0])
    drift = largest_gap(folder / "run/epoch_1.pth", theirs["state_dict"])
    _, records = train_here([*ours_command, "--cfg-options", "cpu_kernels=libtorch"], folder)
    load_checkpoint(model, folder / "run/epoch_1.pth")
    losses = torch.tensor([[record["loss"], loss] for record, loss in zip(records, theirs["losses"], strict=True)])
    loss_gap = float(losses.diff().abs().max())
    weight_gap = largest_gap(folder / "run/epoch_1.pth", theirs["state_dict"])
    our_step, their_step = statistics.median(our_seconds), statistics.median(their_seconds)
    agrees = first_gap <= TOLERANCE and loss_gap <= TOLERANCE and weight_gap <= TOLERANCE
    title = f"{name} {amp or ''}"
    print(
        f"{title:34} {loss_gap:8.0e} {weight_gap:8.0e} {first_gap:8.0e} {drift:8.0e} "
        f"{1e3 * our_step:7.0f} {1e3 * their_step:7.0f} "
        f"{our_step / their_step:6.2f} {our_peak:7.0f} {their_peak:7.0f} {our_peak / their_peak:6.2f}",
        "" if agrees else "DIFFERS",
        flush=True,
    )
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*ALL, *TINY])}; the default is two small models")
    parser.add_argument("--all", action="store_true", help="the full-size models")
    parser.add_argument("--tiny", action="store_true", help="Hugging Face's decoders and the masked autoencoders")
    parser.add_argument("--amp", nargs="+", default=[], choices=["float16", "bfloat16"], help="also in these types")
    parser.add_argument("--rounds", type=int, default=1, help="runs each side so often in turn, for steadier times")
    parser.add_argument("--in-python", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_python:
        train_in_python(options.in_python)
        return 0
    print(f"{'':34} {'gap on LibTorch':>17} {'on our kernels':>17} {'ms a step':>22} {'peak MB':>22}")
    print(
        f"{'':34} {'losses':>8} {'weights':>8} {'1st loss':>8} {'weights':>8}"
        + f" {'ours':>7} {'Python':>7} {'ratio':>6}" * 2,
        flush=True,
    )
    failures = 0
    for name in [*options.names, *ALL * options.all, *TINY * options.tiny] or SMALL:
        with tempfile.TemporaryDirectory() as folder:
            try:
                model = prepare(make_case(name), Path(folder))
                for amp in [None, *options.amp]:
                    failures += not compare(options.binary.resolve(), name, model, Path(folder), options.rounds, amp)
            except (ExportError, subprocess.CalledProcessError) as error:
                print(f"{name:34} FAILED: {error}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
