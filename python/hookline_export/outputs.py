"""Checks that a module's outputs are what the export calls them: features, or losses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from .state import restored
from .tracing import ExportError, Traced, last_features

CHOOSE = "Choose the features with call=, as in call=lambda module, images: module(images)[0]"


def tensors_in(output: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor)]


def nodes_behind(tensors: Iterable[Tensor]) -> set[Any]:
    """The part of autograd's graph that the tensors come from."""
    nodes: set[Any] = set()
    pending: list[Any] = [tensor.grad_fn for tensor in tensors]
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return nodes


def weights_behind(tensor: Tensor) -> set[int]:
    return {id(node.variable) for node in nodes_behind([tensor]) if hasattr(node, "variable")}


def summary(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"


def require_rows(features: Any, samples: int) -> None:
    if not isinstance(features, Tensor):
        raise ExportError(f"the module's output is a {type(features).__name__}, and no tensor. {CHOOSE}")
    if not features.is_floating_point() or features.dim() == 0 or len(features) != samples:
        raise ExportError(
            f"for {samples} samples, the output that would be the features is {summary(features)}, and features "
            f"have a floating-point row for each sample. {CHOOSE}"
        )


def check_features(traced: Traced, batch: list[Tensor]) -> Tensor:
    """Of several outputs, the last stage is the one that no other goes beyond."""
    frozen = [value for value in traced.model.parameters() if value.is_floating_point() and not value.requires_grad]
    for value in frozen:
        value.requires_grad_(True)
    try:
        output = traced.call_model(batch)
    except RuntimeError:  # It writes to a frozen parameter with gradients on.
        output = None
    finally:
        for value in frozen:
            value.requires_grad_(False)
    if output is None:
        output = traced.call_model(batch)
    if isinstance(output, Mapping):
        output = traced.name_outputs(output).popitem()[1]
    features: Tensor = last_features(output)
    require_rows(features, len(batch[0]))
    used = weights_behind(features)
    for other in tensors_in(output):
        theirs = weights_behind(other)
        # The second case is an auxiliary classifier, which has weights of its own.
        if used < theirs or (other.shape == features.shape and len(used) < len(theirs)):
            raise ExportError(
                f"the module gives {', '.join(map(summary, tensors_in(output)))}. The features would be "
                f"{summary(features)}, which is no last stage: another output comes from more weights. {CHOOSE}"
            )
    return features


def check_losses(traced: Traced, batch: list[Tensor]) -> None:
    output = traced.call_model(batch)
    named = traced.name_outputs(output)
    if "output" in named and isinstance(output, Tensor) and traced.trains and traced.input_names != ["inputs"]:
        raise ExportError(
            f"the module returns {summary(output)}, and a loss is one number. Add the loss with call=, as in "
            'call=lambda module, x, y: {"loss": F.cross_entropy(module(x), y)}; if these are losses, return their mean'
        )
    losses = {name: value for name, value in named.items() if "loss" in name}
    for name, value in losses.items():
        if not value.is_floating_point():
            raise ExportError(
                f"the output {name!r} would be summed into the loss, and is {summary(value)}; "
                'return it in a dict, under a name without "loss"'
            )
    if not traced.trains:
        return
    counted = nodes_behind(losses.values())
    for name, value in output.items() if isinstance(output, Mapping) else ():
        is_left_out = "loss" in str(name) and not isinstance(value, Tensor)
        if is_left_out and any(term.grad_fn and term.grad_fn not in counted for term in tensors_in(value)):
            raise ExportError(f"the losses in the {type(value).__name__} {name!r} would be left out; sum them in call=")
    is_trained = any(value.requires_grad for value in traced.model.parameters())
    if losses and is_trained and not any(value.requires_grad for value in losses.values()):
        raise ExportError(
            f"{', '.join(losses)} would be minimised, but no gradient leads from there to a weight; "
            "return a differentiable loss, or add one with call="
        )


def check_outputs(traced: Traced, batch: list[Tensor]) -> torch.Size | None:
    """Returns the shape of a backbone's features."""
    with restored(traced.model), torch.enable_grad():
        traced.switch_mode()
        if traced.is_backbone:
            return check_features(traced, batch).shape
        check_losses(traced, batch)
        return None


def require_same_features(in_training: torch.Size | None, in_evaluation: torch.Size | None) -> None:
    """Positions may differ, with the size of the images or since training drops some."""
    if in_training is None or in_evaluation is None:
        return
    if len(in_training) != len(in_evaluation) or (len(in_training) == 2 and in_training != in_evaluation):
        raise ExportError(
            f"the features would be {list(in_training)} in training mode and {list(in_evaluation)} in evaluation "
            f"mode, and one head takes both. {CHOOSE}"
        )
