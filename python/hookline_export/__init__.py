"""Exports a PyTorch module so that hookline can train it, and loads the result back. See docs/exporting.md."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from .archive import Json, describe, write
from .autocast import trace_variants
from .checking import check, require_no_hidden_state
from .outputs import check_outputs, require_same_features
from .state import restored
from .tracing import Call, ExportError, Traced, require_sound_example, rows_of, trace
from .weights import require_supported_weights, uncompiled, without_checkpointing, without_wrappers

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
    examples = {"train": example, "eval": example if eval_example is None else eval_example}
    with uncompiled(module) as module, without_checkpointing():
        require_supported_weights(module)
        programs: dict[str, ExportedProgram] = {}
        modes, shapes = {}, {}
        for mode, batch in examples.items():
            inputs = {"inputs": batch} if isinstance(batch, Tensor) else dict(batch)
            require_sound_example(inputs, dynamic or {})
            traced = Traced(module, call, list(inputs), isinstance(batch, Tensor), mode == "train", False)
            shapes[mode] = check_module(traced, inputs)
            program, modes[mode] = export_mode(traced, inputs, dynamic or {})
            own_programs, modes[mode]["variants"] = trace_variants(mode, program, traced, inputs, dynamic or {})
            programs |= own_programs
        if eval_example is None:
            require_same_features(shapes["train"], shapes["eval"])
        write(Path(file).expanduser(), programs, {**describe(module), "inputs": list(inputs), **modes})


def check_module(traced: Traced, inputs: Mapping[str, Tensor]) -> torch.Size | None:
    try:
        shape = check_outputs(traced, rows_of(inputs, 2))
        require_no_hidden_state(traced, rows_of(inputs, 2))
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(
            f"in {'training' if traced.trains else 'evaluation'} mode, the module fails on two samples of the example; "
            f"correct their names, types or sizes.\n\n{type(error).__name__}: {error}"
        ) from error
    return shape


def export_mode(
    traced: Traced, inputs: Mapping[str, Tensor], dynamic: Mapping[str, Sequence[int]]
) -> tuple[ExportedProgram, Json]:
    with restored(traced.model):
        program = trace(traced, inputs, dynamic)
    names = traced.output_names
    try:
        return program, {"outputs": names, "smallest_batch": check(program, traced, inputs, dynamic)}
    except ExportError:
        if traced.trains or traced.switches_inside:
            raise
    # Some modules compute tables from their weights in eval(). Traced too, those follow the weights.
    traced.switches_inside = True
    return export_mode(traced, inputs, dynamic)


def load_checkpoint(module: nn.Module, file: str | os.PathLike[str]) -> None:
    """Loads a hookline checkpoint into the module that was exported, be it the whole model or its backbone."""
    weights: dict[str, Tensor] = torch.load(file, map_location="cpu")["state_dict"]
    own = module.state_dict().keys()
    own_names = {without_wrappers(name): name for name in own}

    def as_own(names: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name if name in own else own_names.get(without_wrappers(name), name): names[name] for name in names}

    if not own <= as_own(weights).keys():
        weights = {name.removeprefix("backbone."): weights[name] for name in weights if name.startswith("backbone.")}
    weights = as_own(weights)
    # mmcv's EMAHook keeps its second set of weights beside the first.
    weights = {name: weights[name] for name in weights if name in own or not name.startswith("ema_")}
    # Where the names are equal there is nothing left to be strict about, and MMPreTrain's SwinV2 fails on its own
    # state_dict, from which it removes some tables while loading.
    module.load_state_dict(weights, strict=weights.keys() != own)
