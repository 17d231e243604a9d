"""What a module returns, as losses, other tensors and predictions."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from hookline.errors import Error


def sort_outputs(outputs: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """What is minimised or logged, and the other tensors."""
    if isinstance(outputs, list | tuple) and outputs and not hasattr(outputs, "_fields"):
        return sort_outputs(outputs[0])[0], {
            str(index): item for index, item in enumerate(outputs) if index > 0 and isinstance(item, Tensor)
        }
    if isinstance(outputs, Tensor):
        if outputs.dim() > 1:
            raise Error(
                f"the model gave a tensor of shape {list(outputs.shape)}, and no loss; have it return the mean of its "
                "loss, or pass loss=lambda model, batch: ..."
            )
        return {"loss": outputs}, {}
    is_object = type(outputs) is not dict and hasattr(outputs, "loss")
    if not is_object and not isinstance(outputs, Mapping):
        raise Error(
            f"the model gave a {type(outputs).__name__}; give a tensor, a dict of losses, or an object with .loss"
        )
    if is_object and outputs.loss is None:
        raise Error("the model's .loss is None; put its labels into the batch, or pass loss=lambda model, batch: ...")
    losses, tensors = ({"loss": outputs.loss} if is_object else {}), {}
    for name, value in _named_outputs(outputs).items():
        if isinstance(value, Real):
            value = torch.tensor(float(value))
        elif isinstance(value, list | tuple) and "loss" in name and not is_object:
            value = sum((term.mean() for term in value), torch.zeros(()))
        if not isinstance(value, Tensor):
            continue
        # An object's .loss has its other losses in it already.
        is_logged = not is_object if "loss" in name else value.dim() == 0
        if is_logged:
            losses[name] = value
        elif name != "loss":
            tensors[name] = value
    return losses, tensors


def _named_outputs(outputs: Any) -> Mapping[str, Any]:
    if isinstance(outputs, Mapping):
        return outputs
    named: Mapping[str, Any] = outputs._asdict() if hasattr(outputs, "_asdict") else getattr(outputs, "__dict__", {})
    return named


def find_predictions(outputs: Any) -> Any:
    """Those that it has beside a loss, or None."""
    if isinstance(outputs, list | tuple) and len(outputs) == 2 and getattr(outputs[0], "ndim", None) == 0:
        return outputs[1]
    named = {} if isinstance(outputs, Tensor) else _named_outputs(outputs)
    return named.get("logits", named.get("predictions"))


def to_predictions(outputs: Any) -> Any:
    if (predictions := find_predictions(outputs)) is not None:
        return predictions
    named = {} if isinstance(outputs, Tensor) else _named_outputs(outputs)
    if all(getattr(item, "ndim", None) == 0 for item in named.values() or [outputs]):
        raise Error(
            'the model gave only losses, and metrics need predictions; have it return "logits" too, or pass '
            "predict=lambda model, batch: ..."
        )
    return outputs
