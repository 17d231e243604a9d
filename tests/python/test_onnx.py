"""Exports, run in ONNX Runtime as a service would run them, against `hookline predict`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from hookline._onnx.tracing import trace
from hookline.errors import Error
from hookline.export import export

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "examples/python"))
from serve import Predictor  # noqa: E402

COLOURS = {"mean": [120, 110, 100], "std": [60, 55, 50], "to_rgb": True}
RESNET = {"type": "ResNet", "depth": 18, "stem_channels": 8, "base_channels": 8, "num_stages": 2}
ARCH = {"embed_dims": 16, "num_layers": 2, "num_heads": 2, "feedforward_channels": 32}
HEAD = {"type": "LinearClsHead", "in_channels": 16, "num_classes": 3}
CLASSIFIERS = {
    "resnet": {"type": "ImageClassifier", "backbone": RESNET, "neck": {"type": "GlobalAveragePooling"}, "head": HEAD},
    "vit": {
        "type": "ImageClassifier",
        "backbone": {"type": "VisionTransformer", "arch": ARCH, "img_size": 32, "patch_size": 8},
        "head": HEAD,
    },
    "lenet": {"type": "ImageClassifier", "backbone": {"type": "LeNet5", "num_classes": 3}, "head": {"type": "ClsHead"}},
    "timm": {"type": "Timm"},
    "exported": {"type": "ExportedModel", "file": "model.pt2"},
}
TIMM = """
import timm, torch, hookline

@hookline.MODELS.register_module()
class Timm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = timm.create_model("test_vit", img_size=32, patch_size=8, depth=1, num_classes=3)

    def forward(self, inputs, labels=None):
        logits = self.net(inputs)
        if labels is None:
            return logits
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}
"""


def run(*words, status=0, python=True):
    program = [sys.executable, "-m", "hookline"] if python else [os.environ["HOOKLINE_COMMAND"]]
    done = subprocess.run([*program, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def write_images(folder, label, sizes):
    Path(folder).mkdir(parents=True)
    chance = np.random.default_rng(label)
    for index, size in enumerate(sizes):
        pixels = chance.integers(0, 120, (*size, 3), "uint8")
        pixels[: size[0] // 2, :, label] += 120
        Image.fromarray(pixels).save(f"{folder}/{index}.png")


def train_classifier(name, **changes):
    for label, kind in enumerate(("ant", "bee", "<cow>")):
        write_images(f"images/{kind}", label, [(50, 61), (47, 40)])
    steps = [{"type": "LoadImageFromFile", "color_type": "grayscale" if name == "lenet" else "color"}]
    steps += [
        {"type": "ResizeEdge", "scale": 37, "backend": "pillow", "interpolation": "bicubic"},
        {"type": "CenterCrop", "crop_size": 32},
    ]
    config = {
        "model": CLASSIFIERS[name],
        "seed": 0,
        "work_dir": "run",
        "train_cfg": {"max_epochs": 12, "val_interval": 12},
    }
    if name in ("resnet", "vit"):
        config["data_preprocessor"] = COLOURS
    else:
        steps += [{"type": "Normalize", **({"mean": 100, "std": 50} if name == "lenet" else COLOURS)}]
    if name == "timm":
        Path("mine.py").write_text(TIMM)
        config["custom_imports"] = {"imports": ["mine"]}
    if name == "exported":
        batch = {"inputs": torch.randn(4, 3, 32, 32), "labels": torch.arange(4) % 3}
        export(Small(), batch, "model.pt2")
    loader = {
        "batch_size": 6,
        "dataset": {"type": "CustomDataset", "data_prefix": "images", "pipeline": [*steps, {"type": "PackInputs"}]},
    }
    config |= {"train_dataloader": loader, "val_dataloader": loader, "val_evaluator": {"type": "Accuracy"}}
    config["optim_wrapper"] = {"optimizer": {"type": "Adam", "lr": 0.002}}
    Path("exp.json").write_text(json.dumps(config | changes))
    run("train", "exp.json", python=name == "timm")


class Small(torch.nn.Sequential):
    def __init__(self):
        super().__init__(
            torch.nn.Conv2d(3, 4, 8, 8),
            torch.nn.BatchNorm2d(4),
            torch.nn.ReLU(),
            torch.nn.Flatten(),
            torch.nn.Linear(64, 3),
        )

    def forward(self, inputs, labels):
        logits = super().forward(inputs)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_predicts_scores_at_two_batch_sizes(name):
    train_classifier(name)
    run("export", "exp.json", "run/latest.pth", "-o", "model.onnx")
    rows = [json.loads(line) for line in run("predict", "exp.json", "run/latest.pth", "images", "--json").splitlines()]
    predictor = Predictor("model.onnx")
    assert predictor.metadata["classes"] == ["<cow>", "ant", "bee"]
    assert predictor.metadata["resize"] == {
        "edge": "short",
        "length": 37,
        "interpolation": "bicubic",
        "backend": "pillow",
    }
    opened = [Image.open(row["image"]) for row in rows]
    expected = np.array(
        [[each["score"] for each in sorted(row["top"], key=lambda each: each["label"])] for row in rows]
    )
    assert expected.std(0).min() > 0.01
    for count in 1, 6:
        # A grey image is rounded to levels before it is resized.
        np.testing.assert_allclose(
            predictor.scores(opened[:count]), expected[:count], atol=2e-2 if name == "lenet" else 1e-3
        )


@pytest.mark.parametrize("test_cfg", [{"mode": "whole"}, {"mode": "slide", "crop_size": 24, "stride": 16}], ids=str)
def test_a_unet_gives_predicts_masks(test_cfg):
    for split in "train", "val":
        write_images(f"datasets/segments/images/{split}", 1, [(32, 48)] * 4)
        Path(f"datasets/segments/masks/{split}").mkdir(parents=True)
        for index in range(4):
            Image.fromarray((np.arange(32 * 48) < 16 * 48).astype("uint8").reshape(32, 48)).save(
                f"datasets/segments/masks/{split}/{index}.png"
            )
    loader = {"dataset": {"img_suffix": ".png"}}
    model = {"backbone": {"num_stages": 3}, "data_preprocessor": {"size": 48}, "test_cfg": test_cfg}
    config = {
        "_base_": str(ROOT / "configs/unet_folders.json"),
        "model": model,
        "train_cfg": {"max_iters": 30},
        "seed": 0,
    }
    Path("exp.json").write_text(json.dumps(config | {"train_dataloader": loader, "val_dataloader": loader}))
    run(
        "train",
        "exp.json",
        "--work-dir",
        "run",
        "--cfg-options",
        "train_dataloader.dataset.pipeline.3.crop_size=48",
        python=False,
    )
    said = run("export", "exp.json", "run/latest.pth", "-o", "model.onnx")
    assert ("N x 3 x H x W" if test_cfg["mode"] == "whole" else "N x 3 x 32 x 48") in said
    assert ("holds for one size only" in said) == (test_cfg["mode"] == "slide")
    run("predict", "exp.json", "run/latest.pth", "datasets/segments/images/val", python=False)
    images = np.stack([np.array(Image.open(f"datasets/segments/images/val/{index}.png")) for index in range(4)])
    masks = np.stack([np.array(Image.open(f"predictions/pred_masks/{index}.png")) for index in range(4)])
    assert 0.2 < masks.mean() < 0.8
    session = onnxruntime.InferenceSession("model.onnx")
    for count in 1, 4:
        [scores] = session.run(["scores"], {"images": images[:count].transpose(0, 3, 1, 2)})
        assert ((scores.argmax(1) == masks[:count]) | (abs(scores[:, 0] - 0.5) < 1e-3)).all()


def test_safetensors_are_the_average_and_need_no_python():
    train_classifier("resnet", custom_hooks=[{"type": "EMAHook", "momentum": 0.1}])
    saved = torch.load("run/latest.pth")
    for overrides in [], ["--cfg-options", "model.backbone.type=OnlyInPython"]:
        said = run("export", "exp.json", "run/latest.pth", "-o", "model.safetensors", *overrides, python=False)
        assert ("unchecked" in said) == bool(overrides)
        torch.testing.assert_close(load_file("model.safetensors"), dict(saved["state_dict"]), atol=0, rtol=0)
    assert not torch.equal(saved["state_dict"]["head.fc.weight"], saved["ema_state_dict"]["module.head.fc.weight"])
    assert "python -m hookline" in run(
        "export", "exp.json", "run/latest.pth", "-o", "model.onnx", status=2, python=False
    )
    gamma = 'val_dataloader.dataset.pipeline.2={"type": "AdjustGamma", "gamma": 2}'
    assert "more than a normalisation" in run(
        "export", "exp.json", "run/latest.pth", "-o", "model.onnx", "--cfg-options", gamma, status=2
    )
    assert not Path("model.onnx").exists()


def test_a_trace_follows_sizes_that_were_taken_as_numbers():
    def function(x):
        count, _, height, width = map(int, x.shape)
        y = torch.zeros(count, 2 * height, width)
        y[:, :height] = x[:, 0]
        return y.view(count * height, 2 * width)

    traced = trace(function, [torch.rand(2, 3, 5, 7), torch.rand(3, 3, 11, 4), torch.rand(5, 3, 6, 9)])
    assert torch.equal(traced(x := torch.rand(7, 3, 2, 13)), function(x))
    with pytest.raises(Error, match="other operators"):
        trace(sum, [torch.rand(2, 3), torch.rand(3, 3)])


def test_the_sweep_example_finds_each_runs_best():
    train_classifier("resnet")
    words = [sys.executable, ROOT / "examples/python/sweep.py", "exp.json", "accuracy/top1", "--trials", "2"]
    best = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()
    assert float(best[0]) == json.loads(run("test", "exp.json", best[-1], "--json", python=False))["accuracy/top1"]


def test_the_server_prepares_a_fitted_image_of_16_bits_as_predict_does():
    train_classifier("resnet")
    fit = {"type": "Resize", "scale": [60, 41], "keep_ratio": True, "backend": "pillow"}
    changes = ["--cfg-options", f"val_dataloader.dataset.pipeline.1={json.dumps(fit)}"]
    run("export", "exp.json", "run/latest.pth", "-o", "model.onnx", *changes)
    Image.fromarray(np.random.default_rng(0).integers(0, 2**16, (53, 71), "uint16")).save("deep.png")
    [best, *_] = json.loads(run("predict", "exp.json", "run/latest.pth", "deep.png", "--json", *changes))["top"]
    [scores] = Predictor("model.onnx").scores([Image.open("deep.png")])
    assert scores[best["label"]] == pytest.approx(best["score"], abs=1e-5)


def test_an_export_without_the_test_images_says_how_it_was_checked():
    train_classifier("resnet")
    Path("images").rename("moved")
    assert "checked on generated images alone" in run("export", "exp.json", "run/latest.pth", "-o", "model.onnx")
    assert Predictor("model.onnx").metadata["task"] == "classification"
