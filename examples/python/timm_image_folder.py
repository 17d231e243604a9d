"""Fine-tunes a timm model on folders of images, DATA/train/CLASS/ and DATA/val/CLASS/.

python timm_image_folder.py DATA
torchrun --nproc-per-node 2 timm_image_folder.py DATA --fsdp
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision.transforms import v2

import hookline


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=32, help="of each rank")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--work-dir", default="work_dirs/timm")
    parser.add_argument("--resume", nargs="?", const=True, help="from a file, or else from the newest")
    parser.add_argument("--fsdp", action="store_true")
    return parser.parse_args(words)


def make_loader(args: argparse.Namespace, is_training: bool = True) -> DataLoader[Any]:
    augment = [v2.RandomResizedCrop(args.size), v2.RandomHorizontalFlip(), v2.ColorJitter(0.2, 0.2)]
    steps = augment if is_training else [v2.Resize(args.size), v2.CenterCrop(args.size)]
    normalize = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    transform = v2.Compose([*steps, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize])
    images = datasets.ImageFolder(args.data / ("train" if is_training else "val"), transform)
    return DataLoader(images, args.batch_size, shuffle=is_training, drop_last=is_training, num_workers=2)


def make_model(args: argparse.Namespace) -> nn.Module:
    classes = sum(folder.is_dir() for folder in (args.data / "train").iterdir())
    model: nn.Module = timm.create_model(args.model, pretrained=not args.from_scratch, num_classes=classes)
    return model


def loss(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    images, labels = batch
    return nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1)


def main(words: Sequence[str] | None = None) -> hookline.Results:
    args = parse(words)
    torch.manual_seed(0)
    model = make_model(args)
    runner = hookline.Runner(
        model,
        loss=loss,
        max_epochs=args.epochs,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4),
        lr_config={"policy": "step", "step": 1, "gamma": 0.5},
        metrics={"type": "Accuracy", "topk": 1},
        checkpoint_config={"interval": 1, "save_best": "auto"},
        model_wrapper_cfg={"type": "MMFullyShardedDataParallel"} if args.fsdp else None,
        work_dir=args.work_dir,
        resume=args.resume,
    )
    return runner.run(make_loader(args), make_loader(args, is_training=False))


if __name__ == "__main__":
    print(main()["metrics"])
