"""Python values that a checkpoint has no form for, as dicts with a "__type__". Nothing is pickled, so that loading a
checkpoint runs no code."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

DECODERS: dict[str, Callable[..., Any]] = {
    "int": int,
    "bytes": bytes.fromhex,
    "Path": Path,
    "set": set,
    "frozenset": frozenset,
    "deque": deque,
    "dict": dict,
    "Counter": lambda items: Counter(dict(items)),
    "dtype": lambda name: getattr(torch, name),
    "device": torch.device,
    "ndarray": lambda data, dtype, shape: data.cpu().numpy().view(dtype).reshape(shape).copy(),
}


def _tagged(name: str, *arguments: object) -> dict[str, object]:
    return {"__type__": name, "arguments": arguments}


def encode(value: object) -> object:
    """One level of it."""
    match value:
        case np.generic():
            return value.item()
        case np.ndarray() if value.dtype.kind in "biufcSU":
            data = torch.from_numpy(np.frombuffer(value.tobytes(), np.uint8).copy())
            return _tagged("ndarray", data, value.dtype.str, value.shape)
        case int():
            return _tagged("int", str(value))
        case bytes():
            return _tagged("bytes", value.hex())
        case Path():
            return _tagged("Path", str(value))
        case set() | frozenset():
            return _tagged("set" if isinstance(value, set) else "frozenset", list(value))
        case deque():
            return _tagged("deque", list(value), value.maxlen)
        case Counter():
            return _tagged("Counter", list(value.items()))
        case Mapping():
            return dict(value) if all(isinstance(key, str) for key in value) else _tagged("dict", list(value.items()))
        case torch.dtype():
            return _tagged("dtype", str(value).removeprefix("torch."))
        case torch.device():
            return _tagged("device", str(value))
    raise TypeError(
        f"a {type(value).__qualname__} cannot be saved; give numbers, text, tensors, arrays, or containers of those"
    )


def decode(members: dict[str, Any]) -> object:
    decoder = DECODERS.get(members["__type__"]) if members.keys() == {"__type__", "arguments"} else None
    return decoder(*members["arguments"]) if decoder else members
