"""What a module changes while it trains, apart from the values of its parameters and buffers.

A resume needs it all: a counter in an attribute, a buffer that is not persistent, a queue that has grown.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hookline import _C

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_ABSENT = object()


def persistent_buffers(module: nn.Module) -> dict[str, Tensor]:
    hidden = module._non_persistent_buffers_set
    return {name: buffer for name, buffer in module._buffers.items() if buffer is not None and name not in hidden}


def has_extra_state(module: nn.Module) -> bool:
    return type(module).get_extra_state is not nn.Module.get_extra_state


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _is_derived(leaf: Any) -> bool:
    """The next forward pass makes it anew, as it does an activation or the weight of weight_norm."""
    return callable(leaf) or isinstance(leaf, nn.Parameter) or (isinstance(leaf, Tensor) and leaf.requires_grad)


def _can_be_saved(leaf: Any) -> bool:
    return leaf is None or isinstance(
        leaf, Tensor | np.ndarray | np.generic | int | float | str | torch.dtype | torch.device
    )


def _fingerprint(value: Any) -> list[tuple[Any, int]]:
    return [
        (leaf, leaf._version if isinstance(leaf, Tensor) and not leaf.is_inference() else 0) for leaf in _leaves(value)
    ]


def _is_unchanged(value: Any, before: list[tuple[Any, int]]) -> bool:
    now = _fingerprint(value)
    return len(now) == len(before) and all(
        one is other and version == earlier for (one, version), (other, earlier) in zip(now, before, strict=True)
    )


def _attributes(module: nn.Module) -> dict[str, Any]:
    hidden = {name: module._buffers.get(name) for name in sorted(module._non_persistent_buffers_set)}
    return {name: value for name, value in vars(module).items() if name not in _OF_EVERY_MODULE} | hidden


class ModuleState:
    """Compares a module with how it was when this object was made."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._attributes = {
            (path, name): _fingerprint(value)
            for path, part in module.named_modules()
            for name, value in _attributes(part).items()
        }
        self._buffers = {
            (path, name): buffer
            for path, part in module.named_modules()
            for name, buffer in persistent_buffers(part).items()
        }
        self._warned: set[str] = set()

    def save(self) -> dict[str, Any]:
        return {path: state for path, part in self._module.named_modules() if (state := self._save_part(path, part))}

    def _save_part(self, path: str, part: nn.Module) -> dict[str, Any]:
        changed = {
            name: value
            for name, value in _attributes(part).items()
            if not _is_unchanged(value, self._attributes.get((path, name), [(_ABSENT, 0)]))
            and not any(map(_is_derived, _leaves(value)))
        }
        unsaved = [name for name, value in changed.items() if not all(map(_can_be_saved, _leaves(value)))]
        state = {
            # All or none: a flag may say that a cache is filled.
            "attributes": {} if unsaved else changed,
            "unsaved": list(changed) if unsaved else [],
            "not_persistent": [name for name in changed if name in part._buffers],
            "reassigned_buffers": {
                name: (tuple(buffer.shape), buffer.dtype)
                for name, buffer in persistent_buffers(part).items()
                if buffer is not self._buffers.get((path, name))
            },
            "extra_state": [part.get_extra_state()] if has_extra_state(part) else [],
        }
        return {key: value for key, value in state.items() if value}

    def load(self, saved: dict[str, Any], device: torch.device) -> None:
        for path, part in self._module.named_modules():
            state = saved.get(path, {})
            if state.get("unsaved") and path not in self._warned:
                self._warned.add(path)
                _C.log_warning(
                    f"{path or 'The model'} had changed {', '.join(state['unsaved'])}, which a checkpoint cannot "
                    "hold, so this resume may not be exact; give it get_extra_state and set_extra_state"
                )
            for name, value in state.get("attributes", {}).items():
                value = value.to(device, copy=True) if isinstance(value, Tensor) else value
                if name in state.get("not_persistent", ()):
                    part.register_buffer(name, value, persistent=False)
                else:
                    setattr(part, name, value)
            # The engine then fills them.
            for name, (shape, dtype) in state.get("reassigned_buffers", {}).items():
                buffer = part._buffers.get(name)
                is_alike = buffer is not None and (buffer.shape, buffer.dtype) == (shape, dtype)
                part._buffers[name] = (
                    buffer.clone()
                    if buffer is not None and is_alike
                    else torch.zeros(shape, dtype=dtype, device=device)
                )
            for extra in state.get("extra_state", ()):
                part.set_extra_state(extra)
