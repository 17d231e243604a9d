"""One attribute of a Python object: whether it has changed, whether it can be saved, and how it gets its value back."""

import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hookline._values import GENERATORS, encode, generator_state, set_generator_state

# They are read for every checkpoint, and a larger one is more likely a mapped file than a state.
MOST_BYTES_COMPARED = 2**28


def leaves_of(value: Any, outer: tuple[int, ...] = ()) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict | set | frozenset | deque) and id(value) not in outer:
        for item in value.items() if isinstance(value, dict) else value:
            yield from leaves_of(item, (*outer, id(value)))
    else:
        yield value


def checksum(tensor: Tensor) -> int:
    return zlib.crc32(tensor.detach().cpu().resolve_conj().reshape(-1).contiguous().view(torch.uint8).numpy().data)


def _is_plain_tensor(leaf: Any) -> bool:
    return (
        type(leaf) is Tensor
        and leaf.layout == torch.strided
        and not (leaf.is_meta or leaf.is_nested or leaf.is_quantized)
    )


def is_comparable(leaf: Any) -> bool:
    return _is_plain_tensor(leaf) and not leaf.requires_grad and leaf.nbytes <= MOST_BYTES_COMPARED


def _contents(leaf: Any) -> Any:
    """By its bytes, since a write through `.data` leaves no trace in a tensor's version."""
    if is_comparable(leaf):
        return checksum(leaf)
    if isinstance(leaf, Tensor):
        return leaf.is_inference() or leaf._version
    if isinstance(leaf, np.ndarray) and leaf.nbytes <= MOST_BYTES_COMPARED:
        return zlib.crc32(leaf.tobytes())
    return list(map(_contents, leaves_of(generator_state(leaf)))) if isinstance(leaf, GENERATORS) else _identity(leaf)


def _identity(leaf: Any) -> Any:
    return repr(leaf) if isinstance(leaf, int | float | str) else id(leaf)


class Fingerprint:
    """Equal for a value that nothing has been written to."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._leaves = list(leaves_of(value))  # Keeps their ids taken.
        self._marks = [(_identity(leaf), _contents(leaf)) for leaf in self._leaves]

    def forget_contents(self) -> None:
        self._marks = [(None, None)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._marks == other._marks


def is_derived(value: Any) -> bool:
    """The next forward pass makes it anew: an activation, the weight of weight_norm, or a detector's matches."""
    return any(
        callable(leaf)
        or type(leaf).__name__ in ("SamplingResult", "AssignResult")
        or isinstance(leaf, nn.Parameter)
        or (isinstance(leaf, Tensor) and leaf.requires_grad)
        for leaf in leaves_of(value)
    )


def _can_save_leaf(leaf: Any) -> bool:
    if isinstance(leaf, Tensor):
        return _is_plain_tensor(leaf)
    if leaf is None or isinstance(leaf, int | float | str):
        return True
    try:
        encode(leaf)
    except TypeError:
        return False
    return True


def can_be_saved(value: Any) -> bool:
    return all(map(_can_save_leaf, leaves_of(value)))


def restore_attribute(owner: object, name: str, saved: Any, device: torch.device, in_place: bool) -> None:
    """In place, it keeps its class and stays shared with whatever else has it."""
    own: Any = getattr(owner, name, None) if in_place else None
    if isinstance(own, Tensor) and own.shape == saved.shape and 0 not in own.stride():
        own.detach().copy_(saved)
    elif isinstance(own, np.ndarray) and own.shape == saved.shape:
        own[...] = saved
    elif isinstance(own, GENERATORS):
        set_generator_state(own, generator_state(saved))
    elif isinstance(own, dict | set):
        own.clear()
        own.update(saved)
    elif isinstance(own, list | deque):
        own.clear()
        own.extend(saved)
    else:
        setattr(owner, name, saved.to(device, copy=True) if isinstance(saved, Tensor) else saved)
