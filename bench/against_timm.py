"""Downloads timm/resnet18.a1_in1k into our ResNet, and compares its logits and gradients with timm's, to 1e-4."""

import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor

NAME = "resnet18.a1_in1k"
TOLERANCE = 1e-4


def main(binary: Path, folder: Path) -> int:
    model = importlib.import_module("timm").create_model(NAME, pretrained=True).eval()
    # In our layout. Another rounds otherwise, which switches a few ReLUs and moves the gradients by about 4e-4.
    model.to(memory_format=torch.channels_last)
    torch.manual_seed(0)
    pixels, labels = torch.randint(256, [2, 224, 224, 3], dtype=torch.uint8), torch.tensor([3, 700])
    for i, image in enumerate(pixels):
        (folder / f"{i}.ppm").write_bytes(b"P6 224 224 255\n" + image.numpy().tobytes())
    (folder / "list.txt").write_text("".join(f"{i}.ppm {label}\n" for i, label in enumerate(labels)))
    logits = model((pixels.permute(0, 3, 1, 2) - 120.0) / 60)
    torch.nn.functional.cross_entropy(logits, labels).backward()

    url = f"https://huggingface.co/timm/{NAME}/resolve/main/model.safetensors"
    backbone = {"type": "ResNet", "depth": 18, "num_classes": 1000, "norm_eval": True}
    dataset = {"type": "CustomDataset", "ann_file": "list.txt", "pipeline": {"type": "PackInputs"}}
    recipe = {
        "model": {"type": "ImageClassifier", "backbone": backbone, "head": {"type": "ClsHead"}},
        "data_preprocessor": {"mean": 120, "std": 60, "to_rgb": True},
        "train_dataloader": {"batch_size": 2, "dataset": dataset},
        "test_dataloader": {"batch_size": 2, "dataset": dataset},
        # The weights stay as they are, and after one step the momentum is the gradient.
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0, "momentum": 0.9}},
        "train_cfg": {"max_epochs": 1},
    }
    backbone["init_cfg"] = {"type": "Pretrained", "checkpoint": url}
    (folder / "exp.json").write_text(json.dumps(recipe))
    subprocess.check_output([binary, "train", "exp.json", "--work-dir", "run"], cwd=folder)
    predict = [str(binary), "predict", "exp.json", "run/latest.pth", "0.ppm", "1.ppm", "--json", "--top", "1000"]
    rows = [json.loads(line)["top"] for line in subprocess.check_output(predict, cwd=folder).splitlines()]

    scores = torch.tensor([[entry["score"] for entry in sorted(row, key=lambda entry: entry["label"])] for row in rows])
    logit_gap = float((scores.log() - logits.detach().log_softmax(1)).abs().max())
    state = torch.load(folder / "run/latest.pth")["optimizer"]["state"]
    gaps: list[Tensor] = [
        (state[i]["momentum_buffer"] - p.grad).norm() / p.grad.norm() for i, p in enumerate(model.parameters())
    ]
    print(f"largest gap in the logits: {logit_gap:.1e}; in a gradient, relative to its norm: {max(gaps):.1e}")
    return 0 if logit_gap <= TOLERANCE and max(gaps) <= TOLERANCE else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]).resolve(), Path(scratch)))
