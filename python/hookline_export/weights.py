"""The weights that hookline can train, and their names without the wrappers that PyTorch puts around modules."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import CheckpointFunction

from .state import tensors_of
from .tracing import ExportError

TRAINED = (torch.float32, torch.float64)
HALVES = (torch.float16, torch.bfloat16)
INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
STORED = (*TRAINED, *HALVES, *INTEGERS, torch.complex64, torch.complex128)
WRAPPERS = ("_orig_mod", "module")


def require_supported_weights(module: nn.Module) -> None:
    for name, tensor in tensors_of(module).items():
        if nn.parameter.is_lazy(tensor):
            raise ExportError(f"{name} has no shape yet; run one batch through the module first")
        if tensor.device.type != "cpu":
            raise ExportError("the module must be on the CPU; the export then runs on any device")
        if tensor.layout != torch.strided or type(tensor.data) is not Tensor:
            raise ExportError(f"{name} is sparse or of a subclass of Tensor; replace it with a plain tensor")
        if tensor.dtype not in STORED:
            raise ExportError(f"{name} is {tensor.dtype}, which hookline cannot read; cast it to float32 or int64")
        if tensor.requires_grad and tensor.dtype in HALVES:
            raise ExportError(
                f"{name} is {tensor.dtype}, and would be trained without an fp32 master; export module.float() on an "
                "fp32 example, and choose the precision in the config, with opt_level and dtype"
            )
        if tensor.requires_grad and tensor.dtype not in TRAINED:
            raise ExportError(
                f"{name} is {tensor.dtype}, which hookline's optimizers cannot train; store torch.view_as_real of "
                "it, and call torch.view_as_complex in forward"
            )


def without_wrappers(name: str) -> str:
    *owners, own_name = name.split(".")
    return ".".join([*(owner for owner in owners if owner not in WRAPPERS), own_name])


def original_of(module: nn.Module) -> nn.Module:
    inner = module._modules.get("_orig_mod")
    return module if inner is None else original_of(inner)


def without_checkpointing() -> contextlib.AbstractContextManager[object]:
    """A graph keeps its activations anyway, and the reentrant kind would refuse the check of its gradients."""
    return mock.patch.object(CheckpointFunction, "apply", lambda function, _, *arguments: function(*arguments))


@contextlib.contextmanager
def uncompiled(module: nn.Module) -> Iterator[nn.Module]:
    """The module as it was before torch.compile, whichever of its parts that wrapped."""
    root = original_of(module)
    wrapped = [
        (owner, name, child)
        for owner in root.modules()
        for name, child in owner._modules.items()
        if child is not None and original_of(child) is not child
    ]
    for owner, name, child in wrapped:
        owner._modules[name] = original_of(child)
    try:
        with torch.compiler.set_stance("force_eager"):  # For `module.compile()` and compiled functions.
            yield root
    finally:
        for owner, name, child in wrapped:
            owner._modules[name] = child
