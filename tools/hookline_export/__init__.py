"""Exports a PyTorch module so that hookline can train it, and loads the result back. See docs/exporting.md."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from .archive import describe, write
from .checking import check, restored
from .tracing import Call, ExportError, Traced, trace

__all__ = ["ExportError", "export", "load_checkpoint"]

Example = Tensor | Mapping[str, Tensor]


def export(
    module: nn.Module,
    example: Example,
    file: str | os.PathLike[str],
    *,
    call: Call | None = None,
    eval_example: Example | None = None,
    dynamic: Mapping[str, Sequence[int]] | None = None,
) -> None:
    """Writes the module's training and evaluation graphs and its weights to a .pt2 file.

    `example` is a batch: a tensor for an ExportedBackbone, or named tensors for an ExportedModel. Only the batch size
    may differ later, and the dimensions that `dynamic` lists for each name. `call(module, **inputs)` stands in for the
    module's own forward, to add a loss for instance. The module is left as it was.
    """
    if any(tensor.device.type != "cpu" for tensor in module.state_dict().values() if isinstance(tensor, Tensor)):
        raise ExportError("the module must be on the CPU; the export then runs on any device")
    examples = {"train": example, "eval": example if eval_example is None else eval_example}
    programs, modes = {}, {}
    for mode, batch in examples.items():
        inputs = {"inputs": batch} if isinstance(batch, Tensor) else dict(batch)
        # Some modules compute tables from their weights in eval(). Traced too, those follow the weights.
        for switches_inside in (False, True) if mode == "eval" else (False,):
            traced = Traced(module, call, list(inputs), isinstance(batch, Tensor), mode == "train", switches_inside)
            with restored(module):
                programs[mode] = trace(traced, inputs, dynamic or {})
            try:
                smallest_batch = check(programs[mode], traced, inputs, dynamic or {})
                break
            except ExportError:
                if mode == "train" or switches_inside:
                    raise
        modes[mode] = {"outputs": traced.output_names, "smallest_batch": smallest_batch}
    write(Path(file), programs, {**describe(module), "inputs": list(inputs), **modes})


def load_checkpoint(module: nn.Module, file: str | os.PathLike[str]) -> None:
    """Loads a hookline checkpoint into the module that was exported, be it the whole model or its backbone."""
    weights: dict[str, Tensor] = torch.load(file, map_location="cpu")["state_dict"]
    own = module.state_dict().keys()
    if not own <= weights.keys():
        weights = {name.removeprefix("backbone."): weights[name] for name in weights if name.startswith("backbone.")}
    # mmcv's EMAHook keeps its second set of weights beside the first.
    weights = {name: weights[name] for name in weights if name in own or not name.startswith("ema_")}
    # Where the names are equal there is nothing left to be strict about, and MMPreTrain's SwinV2 fails on its own
    # state_dict, from which it removes some tables while loading.
    module.load_state_dict(weights, strict=weights.keys() != own)
