"""A batch of any structure as the engine's named tensors, and back.

A tuple's first two items are called "inputs" and "labels", as the built-in models and metrics call theirs.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from hookline.errors import Error


def _members(node: Any, is_top: bool) -> Iterable[tuple[Any, Any]] | None:
    """None for a leaf."""
    if isinstance(node, dict | Mapping):
        return node.items()
    if isinstance(node, list | tuple):
        if isinstance(node, PackedSequence):  # Its lengths must stay on the CPU.
            return None
        names = getattr(node, "_fields", ("inputs", "labels") if is_top else ())
        return [(names[index] if index < len(names) else index, item) for index, item in enumerate(node)]
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return [(field.name, getattr(node, field.name)) for field in dataclasses.fields(node)]
    return None


def _rebuilt(node: Any, members: dict[Any, Any]) -> Any:
    if isinstance(node, list | tuple):
        return type(node)(*members.values()) if hasattr(node, "_fields") else type(node)(members.values())
    if isinstance(node, Mapping) and not isinstance(node, MutableMapping):
        return members
    result = copy.copy(node)
    for key, member in members.items():
        if isinstance(node, Mapping):
            result[key] = member
        else:
            object.__setattr__(result, key, member)
    return result


def map_leaves(node: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    members = None if isinstance(node, Tensor) else _members(node, not name)
    if members is None:
        return change(name or "inputs", node)
    prefix = f"{name}." if name else ""
    return _rebuilt(node, {key: map_leaves(member, change, f"{prefix}{key}") for key, member in members})


def _collect(node: Any, prefix: str, fields: dict[str, Tensor]) -> None:
    for key, member in _members(node, not prefix) or ():
        if isinstance(member, Tensor):
            fields[f"{prefix}{key}"] = member
        elif not isinstance(member, str | int | float):
            _collect(member, f"{prefix}{key}.", fields)


def fields_of(batch: Any) -> dict[str, Tensor]:
    if isinstance(batch, Tensor):
        return {"inputs": batch}
    fields: dict[str, Tensor] = {}
    _collect(batch, "", fields)
    return fields


def with_fields(batch: Any, fields: dict[str, Tensor]) -> Any:
    """A dict also gains the fields that a C++ hook has added."""
    result = map_leaves(batch, lambda name, leaf: fields.pop(name, leaf) if isinstance(leaf, Tensor) else leaf)
    if isinstance(result, MutableMapping):
        result.update(fields)
    return result


def with_objects_on(batch: Any, device: torch.device) -> Any:
    """The engine has moved the tensors that it could see."""
    return map_leaves(batch, lambda _, leaf: leaf.to(device) if hasattr(leaf, "to") else leaf)


def slice_batch(batch: Any, samples: int, begin: int, end: int) -> Any:
    def has_rows(node: Any) -> bool:
        return isinstance(node, Tensor | np.ndarray) and node.ndim > 0 and len(node) == samples

    def refuse(name: str, reason: str) -> Error:
        return Error(
            f'the batch cannot be split, as "{name}" {reason}; remove micro_batch, and lower the batch size and '
            "raise update_interval instead"
        )

    def cut(node: Any, name: str) -> Any:
        if has_rows(node):
            return node[begin:end]
        if name and type(node) in (list, tuple) and len(node) == samples:
            if all(map(has_rows, node)):
                raise refuse(name, "may have an item for each sample, or a row for each in every item")
            return node[begin:end]
        if (members := _members(node, not name)) is not None:
            return _rebuilt(node, {key: cut(member, f"{name}.{key}".lstrip(".")) for key, member in members})
        if node is None or isinstance(node, str | int | float) or getattr(node, "ndim", None) == 0:
            return node
        raise refuse(name or "inputs", "has no row for each sample")

    return cut(batch, "")
