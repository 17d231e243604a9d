"""Lets code such as Swin's, which finds the batch size as `int(windows / count)`, be traced for any batch size.

Python's `int` would fix the size. PyTorch's own symbolic truncation keeps it free, but the expressions nest from layer
to layer until tracing all but stops. So a multiple of the batch size is recognised, and written as one.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn


def as_multiple(value: Any, batch: Any) -> Any:
    """None unless the value is the batch size times a whole number."""
    if not isinstance(value, (torch.SymInt, torch.SymFloat)) or value.node.expr.free_symbols != {batch.node.expr}:
        return None
    ratios = {float(value.node.expr.subs(batch.node.expr, size)) / size for size in (2, 3, 7, 1000)}
    factor = ratios.pop()
    return batch * int(factor) if not ratios and factor.is_integer() else None


@contextlib.contextmanager
def symbolic_int(model: nn.Module, batch: Any) -> Iterator[None]:
    """Stands in for `int` in the Python files that define the model's classes."""

    class LikeInt(type):
        def __instancecheck__(cls, thing: object) -> bool:
            return isinstance(thing, int)

        def __call__(cls, *arguments: Any) -> Any:
            multiple = as_multiple(arguments[0], batch) if len(arguments) == 1 else None
            return int(*arguments) if multiple is None else multiple

    names = {kind.__module__ for part in model.modules() for kind in type(part).__mro__}
    scopes = [vars(sys.modules[name]) for name in names & sys.modules.keys() if name.split(".")[0] != "torch"]
    scopes = [scope for scope in scopes if "int" not in scope]
    for scope in scopes:
        scope["int"] = LikeInt("int", (), {})
    try:
        yield
    finally:
        for scope in scopes:
            del scope["int"]
