"""Trains a recipe through the Python package. After each iteration, a plain loop with a fused optimizer takes the same
step on a module and a DataLoader of its own. It prints the milliseconds and the losses of both, a line a step."""

import json
import sys
from itertools import chain, repeat
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from plain_parts import build_loader, build_model, loss_of

import hookline


class PlainLoop(hookline.Hook):
    priority = "LOWEST"

    def __init__(self, recipe: dict[str, Any], layout: torch.memory_format) -> None:
        self.model, self.batches = build_model(recipe, layout), chain.from_iterable(repeat(build_loader(recipe)))
        options = dict(recipe["optim_wrapper"]["optimizer"])
        self.optimizer = getattr(torch.optim, options.pop("type"))(self.model.parameters(), fused=True, **options)
        self.start = perf_counter()

    def step(self) -> float:
        loss = loss_of(self.model, next(self.batches))
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def after_train_iter(self, runner: hookline.Runner) -> None:
        turn = perf_counter()
        loss = self.step()
        plain = {"ms": 1000 * (perf_counter() - turn), "loss": loss}
        ours = {"ms": 1000 * (turn - self.start), "loss": float(runner.loss)}
        print(json.dumps({"hookline": ours, "PyTorch": plain}))
        self.start = perf_counter()


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    memory_format = torch.channels_last if "--channels-last" in sys.argv else torch.contiguous_format
    keywords: dict[str, Any] = {"load_from": None, "work_dir": "work", "device": "cpu", "log_level": "WARNING"}
    hosted = hookline.Runner.from_config(given, model=build_model(given, memory_format), loss=loss_of, **keywords)
    hosted.register_hook(PlainLoop(given, memory_format))
    hosted.run(build_loader(given))
