"""Runs examples/python beside plain PyTorch loops, alone and on two ranks, and interrupts and resumes each.

It exits 0 only if the weights agree to 1e-4, and every resume ends on the same bits.
"""

import argparse
import contextlib
import importlib
import io
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader

import hookline

TOLERANCE = 1e-4
EPOCHS = 2
ROOT = Path(__file__).resolve().parent.parent
FULL = {
    "timm_image_folder": "images --batch-size 8",
    "moco": "images --batch-size 8",
    "lora": "text.txt --batch-size 4",
}
SMALL = {
    "timm_image_folder": "images --batch-size 4 --size 32 --model test_resnet --from-scratch",
    "moco": "images --batch-size 4 --size 32 --queue 24",
    "lora": "text.txt --batch-size 2 --model tiny_gpt2",
}
Weights = dict[str, Tensor]


def write_data(samples: int) -> None:
    import tokenizers
    import transformers

    generator = np.random.default_rng(0)
    for part, count in ("train", samples), ("val", 7):
        for index in range(count):
            folder = Path(f"images/{part}/{index % 3}")
            folder.mkdir(parents=True, exist_ok=True)
            pixels = generator.integers(0, 256, (6, 8, 3), np.uint8)
            Image.fromarray(pixels).resize((320, 240)).save(folder / f"{index}.jpg")
    lines = [line for line in (ROOT / "docs/architecture.md").read_text().splitlines() if " " in line]
    Path("text.txt").write_text("\n".join(random.Random(0).sample(lines, samples)))
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train(["text.txt"], 300, special_tokens=["<|endoftext|>"], show_progress=False)
    transformers.GPT2TokenizerFast(tokenizer_object=tokenizer).save_pretrained("tiny_gpt2")
    config = transformers.GPT2Config(vocab_size=300, n_positions=128, n_embd=16, n_layer=2, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained("tiny_gpt2")


def batches_of(loader: DataLoader[Any], epoch: int) -> Iterator[Any]:
    """As under a DistributedSampler. Only the seeds of the samples' augmentation are hookline's."""
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    indices: Any = range(len(loader.dataset))  # type: ignore[arg-type]
    order = [list(enumerate(DataLoader(indices, None, shuffle=True)))]
    if ranks > 1:
        dist.broadcast_object_list(order)
    own, size = order[0][rank::ranks], loader.batch_size or 1
    for first in range(0, len(own), size):
        samples = []
        with torch.random.fork_rng([]):
            for position, index in own[first : first + size]:
                hookline.seed_sample(0, epoch, position)
                samples.append(loader.dataset[index])
        yield loader.collate_fn(samples)


def plain_loop(example: ModuleType, words: list[str]) -> Weights:
    args = example.parse(words)
    torch.manual_seed(0)
    model, loader = example.make_model(args).train(), example.make_loader(args)
    wrapped = nn.parallel.DistributedDataParallel(model, broadcast_buffers=False) if dist.is_initialized() else model
    {"timm_image_folder": fine_tune, "moco": contrast, "lora": adapt}[example.__name__](example, wrapped, loader)
    weights: Weights = model.state_dict()
    return weights


def fine_tune(example: ModuleType, model: nn.Module, loader: DataLoader[Any]) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    for epoch in range(EPOCHS):
        for batch in batches_of(loader, epoch):
            example.loss(model, batch).backward()
            optimizer.step()
            optimizer.zero_grad()
        scheduler.step()
        iter(DataLoader(loader.dataset))  # It draws a number, as that of a validation does.


def contrast(example: ModuleType, model: nn.Module, loader: DataLoader[Any]) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=2**-8, momentum=0.9, weight_decay=2**-13)
    for epoch in range(EPOCHS):
        for batch in batches_of(loader, epoch):
            model(*batch)["loss"].backward()
            optimizer.step()
            optimizer.zero_grad()


def adapt(example: ModuleType, model: nn.Module, loader: DataLoader[Any]) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, eps=1e-6)
    for epoch in range(EPOCHS):
        batches = list(batches_of(loader, epoch))
        for pair in zip(batches[::2], batches[1::2], strict=True):
            counts = torch.stack([batch["attention_mask"][:, 1:].sum() for batch in pair]).float()
            total = counts.sum()
            if dist.is_initialized():
                dist.all_reduce(total.div_(dist.get_world_size()))
            for batch, count in zip(pair, counts, strict=True):
                (model(**batch).loss * count / total).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()


def train(example: ModuleType, words: list[str], folder: str) -> Weights:
    with contextlib.redirect_stdout(io.StringIO()):
        example.main([*words, "--work-dir", folder])
    weights: Weights = torch.load(f"{folder}/latest.pth")["state_dict"]
    return weights


def interrupt(example: ModuleType, words: list[str], folder: str) -> int:
    """Presses Ctrl-C in the first iteration of the last epoch. Returns the iterations that are saved."""
    run = hookline.Runner.run

    def press(runner: hookline.Runner) -> None:
        if runner.epoch == EPOCHS - 1:
            os.kill(os.getpid(), signal.SIGINT)

    def run_until_pressed(runner: hookline.Runner, *loaders: Any) -> hookline.Results:
        runner.on("before_train_iter", press)
        return run(runner, *loaders)

    with mock.patch.object(hookline.Runner, "run", run_until_pressed), contextlib.suppress(KeyboardInterrupt):
        train(example, words, folder)
    return int(torch.load(f"{folder}/latest.pth")["meta"]["iter"])


def gap(one: Weights, other: Weights) -> float:
    return float(torch.stack([(one[name] - other[name]).abs().max().float() for name in one | other]).max())


def compare(name: str, words: list[str]) -> bool:
    example = importlib.import_module(name)
    expected = plain_loop(example, words)
    all_agree = True
    for strategy in ["DDP", "FSDP"] if dist.is_initialized() else ["alone"]:
        flags, folder = words + ["--fsdp"] * (strategy == "FSDP"), f"{name}_{strategy}"
        straight = train(example, flags, folder)
        last = torch.load(f"{folder}/latest.pth")["meta"]["iter"]
        stop = interrupt(example, flags, f"{folder}_resumed")
        resumed = train(example, [*flags, "--resume"], f"{folder}_resumed")
        agrees = gap(straight, expected) <= TOLERANCE and gap(resumed, straight) == 0 and stop < last
        all_agree &= agrees
        if os.environ.get("RANK", "0") == "0":
            figures = f"{gap(straight, expected):10.0e} {gap(resumed, straight):10.0e} {stop:5} of {last}"
            print(f"{name:18} {strategy:6} {figures}", "" if agrees else "DIFFERS", flush=True)
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(FULL)}; the default is all")
    parser.add_argument("--small", action="store_true", help="tiny models, which need no download")
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "examples/python"))

    def compare_all() -> bool:
        cases = {name: (SMALL if options.small else FULL)[name] for name in options.names or FULL}
        results = [compare(name, [*flags.split(), "--epochs", str(EPOCHS)]) for name, flags in cases.items()]
        return all(results)

    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        status = int(not compare_all() and dist.get_rank() == 0)  # A checkpoint has rank 0's BatchNorm statistics.
        dist.barrier()
        os._exit(status)  # Destroying the group can deadlock, as in peers/pytorch_loop.py.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_data(16 if options.small else 48)
        print(f"{'largest gap to':25} {'PyTorch':>10} {'a resume':>10} from iteration", flush=True)
        agrees = compare_all()
        return subprocess.run([*torchrun, script, *sys.argv[1:]], check=False).returncode or int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
