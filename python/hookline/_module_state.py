"""What changes in a module while it trains, apart from the values of its parameters and buffers.

A resume needs it all: a counter in an attribute, a buffer that is not persistent, a queue that has grown, a layer that
a hook has frozen.
"""

import inspect
import logging
from collections.abc import Container, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import data

from hookline import _C
from hookline._attributes import Fingerprint, can_be_saved, checksum, is_comparable, is_derived, restore_attribute

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
# What a module may refer to without owning it.
_NO_HELPERS = (nn.Module, Tensor, logging.Logger, torch.optim.Optimizer, data.DataLoader, data.Dataset, _C.Runner)


def persistent_buffers(module: nn.Module) -> dict[str, Tensor]:
    """Without sparse ones, which a checkpoint would hold as dense."""
    return {
        name: buffer
        for name, buffer in module._buffers.items()
        if buffer is not None and name not in module._non_persistent_buffers_set and buffer.layout == torch.strided
    }


def has_extra_state(module: nn.Module) -> bool:
    return type(module).get_extra_state is not nn.Module.get_extra_state


def _attributes(owner: object) -> dict[str, Any]:
    if not isinstance(owner, nn.Module):
        return dict(vars(owner))
    persistent = persistent_buffers(owner)
    hidden = {name: buffer for name, buffer in owner._buffers.items() if name not in persistent and buffer is not None}
    return {name: value for name, value in vars(owner).items() if name not in _OF_EVERY_MODULE} | hidden


def _checksum_tensors(owner: object, but: Container[str] = ()) -> dict[str, int]:
    """A constructor may draw them at random, and then a resume must at least know."""
    tensors = {name: value for name, value in _attributes(owner).items() if name not in but and is_comparable(value)}
    return {name: checksum(tensor) for name, tensor in tensors.items()}


def is_helper(value: object) -> bool:
    """An object of the user's that is no module, such as a schedule with a step count."""
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return not is_code and not isinstance(value, _NO_HELPERS) and type(getattr(value, "__dict__", None)) is dict


def _owners(model: nn.Module) -> Iterator[tuple[str, Any]]:
    seen = set()
    for path, module in model.named_modules():
        yield path, module
        for name, value in _attributes(module).items():
            if is_helper(value) and id(value) not in seen:
                seen.add(id(value))
                yield f"{path}.{name}".lstrip("."), value


class ModuleState:
    """Compares a module with how it was when this object was made."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._attributes = {
            (path, name): Fingerprint(value)
            for path, owner in _owners(module)
            for name, value in _attributes(owner).items()
        }
        self._buffers = {
            (path, name): (buffer, buffer.shape)
            for path, part in module.named_modules()
            for name, buffer in persistent_buffers(part).items()
        }
        self._requires_grad = {id(value): value.requires_grad for value in module.parameters()}
        self._in_eval_mode: list[nn.Module] = []
        self._warnings: set[str] = set()

    def save(self, is_in_failed_step: bool) -> dict[str, Any]:
        states = {path: self._save_attributes(path, owner, is_in_failed_step) for path, owner in _owners(self._module)}
        for path, part in self._module.named_modules():
            states[path] |= self._save_module(path, part)
        filled = {path: {key: value for key, value in state.items() if value} for path, state in states.items()}
        return {path: state for path, state in filled.items() if state}

    def _save_attributes(self, path: str, owner: object, is_in_failed_step: bool) -> dict[str, Any]:
        before = {name: self._attributes.get((path, name)) for name in _attributes(owner)}
        changed = {
            name: value
            for name, value in _attributes(owner).items()
            if not is_derived(value) and Fingerprint(value) != before[name]
        }
        # All or none: a flag may say that a cache is filled.
        if not all(map(can_be_saved, changed.values())):
            return {"unsaved": list(changed)}
        return {
            "attributes": changed,
            "in_place": [name for name, value in changed.items() if (old := before[name]) and old.value is value],
            "not_persistent": [name for name in changed if name in getattr(owner, "_buffers", ())],
            "constants": _checksum_tensors(owner, but=changed),
            "is_of_failed_step": is_in_failed_step and bool(changed),
        }

    def _save_module(self, path: str, part: nn.Module) -> dict[str, Any]:
        return {
            "reassigned_buffers": {
                name: (tuple(buffer.shape), buffer.dtype)
                for name, buffer in persistent_buffers(part).items()
                if (before := self._buffers.get((path, name))) is None
                or before[0] is not buffer
                or before[1] != buffer.shape
            },
            "requires_grad": {
                name: value.requires_grad
                for name, value in part._parameters.items()
                if value is not None and value.requires_grad != self._requires_grad.get(id(value))
            },
            "is_in_eval_mode": not part.training,
            "extra_state": [part.get_extra_state()] if has_extra_state(part) else [],
        }

    def load(self, saved: dict[str, Any], device: torch.device) -> None:
        self._in_eval_mode = []
        for path, owner in _owners(self._module):
            state = saved.get(path, {})
            self._warn_if_inexact(path or "The model", state, _checksum_tensors(owner))
            for name, value in state.get("attributes", {}).items():
                if name in state.get("not_persistent", ()) and name not in owner._buffers:
                    owner.register_buffer(name, None, persistent=False)
                restore_attribute(owner, name, value, device, in_place=name in state.get("in_place", ()))
                if before := self._attributes.get((path, name)):
                    before.forget_contents()  # A module that had this value already must go on saving it.
            if isinstance(owner, nn.Module):
                self._load_module(path, owner, state, device)

    def _load_module(self, path: str, part: nn.Module, state: dict[str, Any], device: torch.device) -> None:
        # The engine then fills them.
        for name, (shape, dtype) in state.get("reassigned_buffers", {}).items():
            buffer = part._buffers.get(name)
            is_alike = buffer is not None and (buffer.shape, buffer.dtype) == (shape, dtype)
            if is_alike and (path, name) not in self._buffers:  # A hook has just added it, and may hold on to it.
                continue
            part._buffers[name] = (
                buffer.clone() if buffer is not None and is_alike else torch.zeros(shape, dtype=dtype, device=device)
            )
        for name, requires_grad in state.get("requires_grad", {}).items():
            if (parameter := part._parameters.get(name)) is not None:
                parameter.requires_grad_(requires_grad)
                self._requires_grad.pop(id(parameter), None)
        if state.get("is_in_eval_mode"):
            self._in_eval_mode.append(part)
        for extra in state.get("extra_state", ()):
            part.set_extra_state(extra)

    def restore_modes(self) -> None:
        """Apart from `load`, since a run calls `train()` after that."""
        for part in self._in_eval_mode:
            part.training = False

    def _warn_if_inexact(self, owner: str, state: dict[str, Any], checksums: dict[str, int]) -> None:
        redrawn = [name for name, saved in state.get("constants", {}).items() if checksums.get(name, saved) != saved]
        if state.get("unsaved"):
            warning = (
                f"{owner} had changed {', '.join(state['unsaved'])}, which a checkpoint cannot hold, so this resume "
                "may not be exact; give its module get_extra_state and set_extra_state"
            )
        elif state.get("is_of_failed_step"):
            warning = (
                f"{owner} has {', '.join(state['attributes'])} from the iteration that failed, which is now repeated, "
                "so this resume may not be exact"
            )
        elif redrawn:
            warning = (
                f"{owner} has another {', '.join(redrawn)} than before the checkpoint; seed it, or make it a buffer"
            )
        else:
            return
        if warning not in self._warnings:  # A rank loads rank 0's state, and then its own.
            self._warnings.add(warning)
            _C.log_warning(warning)
