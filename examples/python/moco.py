"""Pre-trains a ResNet-18 without labels by momentum contrast (He et al., 2020), on the images in DATA/train/*/.

The forward pass updates the key encoder, writes to a queue and gathers the other ranks' keys.

python moco.py DATA
torchrun --nproc-per-node 2 moco.py DATA --fsdp
"""

import argparse
import copy
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import datasets, models
from torchvision.transforms import v2

import hookline


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--queue", type=int, default=4096, help="the number of negative keys")
    parser.add_argument("--batch-size", type=int, default=64, help="of each rank")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--work-dir", default="work_dirs/moco")
    parser.add_argument("--resume", nargs="?", const=True, help="from a file, or else from the newest")
    parser.add_argument("--fsdp", action="store_true")
    return parser.parse_args(words)


def of_all_ranks(keys: Tensor) -> Tensor:
    if not dist.is_initialized():
        return keys
    parts = [torch.empty_like(keys) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, keys)
    return torch.cat(parts)


class MoCo(nn.Module):
    queue: Tensor

    def __init__(self, queue: int, width: int = 128, momentum: float = 0.99, temperature: float = 0.2) -> None:
        super().__init__()
        self.momentum, self.temperature = momentum, temperature
        # BatchNorm's statistics would give away which keys are of this batch.
        self.query_encoder = models.resnet18(num_classes=width, norm_layer=functools.partial(nn.GroupNorm, 8))
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        self.register_buffer("queue", functional.normalize(torch.randn(queue, width)))

    def forward(self, views: list[Tensor], labels: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            for slow, fast in zip(self.key_encoder.parameters(), self.query_encoder.parameters(), strict=True):
                slow.lerp_(fast, 1 - self.momentum)
            keys = functional.normalize(self.key_encoder(views[1]))
        queries = functional.normalize(self.query_encoder(views[0]))
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ self.queue.T], 1) / self.temperature
        self.queue = torch.cat([of_all_ranks(keys), self.queue])[: len(self.queue)]
        return {"loss": -logits.log_softmax(1)[:, 0].mean(), "top1": logits.argmax(1).eq(0).float().mean()}


class TwoViews:
    def __init__(self, size: int) -> None:
        colours = [v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), v2.RandomGrayscale(0.2)]
        geometry = [v2.RandomResizedCrop(size, (0.2, 1)), v2.RandomHorizontalFlip()]
        self.transform = v2.Compose([*geometry, *colours, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def __call__(self, image: Any) -> list[Tensor]:
        return [self.transform(image), self.transform(image)]


def make_loader(args: argparse.Namespace) -> DataLoader[Any]:
    images = datasets.ImageFolder(args.data / "train", TwoViews(args.size))
    return DataLoader(images, args.batch_size, shuffle=True, drop_last=True, num_workers=2)


def make_model(args: argparse.Namespace) -> nn.Module:
    return MoCo(args.queue)


def main(words: Sequence[str] | None = None) -> hookline.Results:
    args = parse(words)
    torch.manual_seed(0)
    runner = hookline.Runner(
        make_model(args),
        max_epochs=args.epochs,
        optimizer={"type": "SGD", "lr": 2**-8, "momentum": 0.9, "weight_decay": 2**-13},
        checkpoint_config={"interval": 1, "max_keep_ckpts": 2},
        model_wrapper_cfg={"type": "MMFullyShardedDataParallel"} if args.fsdp else None,
        work_dir=args.work_dir,
        resume=args.resume,
    )
    return runner.run(make_loader(args))


if __name__ == "__main__":
    main()
