"""Python values that a checkpoint has no form for, as dicts with a "__type__". Nothing is pickled, so that loading a
checkpoint runs no code."""

import random
from collections import Counter, deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.SystemRandom):
        return None
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def set_generator_state(generator: Any, state: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state.cpu() if isinstance(state, torch.Tensor) else state)
    return generator


def _numpy_generator(state: dict[str, Any]) -> np.random.Generator:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    return np.random.Generator(kinds[state["bit_generator"]]())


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
    "Random": lambda state: set_generator_state(random.Random(), state),
    "RandomState": lambda state: set_generator_state(np.random.RandomState(), state),
    "numpy.Generator": lambda state: set_generator_state(_numpy_generator(state), state),
    "torch.Generator": lambda state, device: set_generator_state(torch.Generator(device), state),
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
        case random.Random() if not isinstance(value, random.SystemRandom):
            return _tagged("Random", generator_state(value))
        case np.random.RandomState():
            return _tagged("RandomState", generator_state(value))
        case np.random.Generator():
            return _tagged("numpy.Generator", generator_state(value))
        case torch.Generator():
            return _tagged("torch.Generator", generator_state(value), str(value.device))
    raise TypeError(
        f"a {type(value).__qualname__} cannot be saved; give numbers, text, tensors, arrays, or containers of those"
    )


def decode(members: dict[str, Any]) -> object:
    decoder = DECODERS.get(members["__type__"]) if members.keys() == {"__type__", "arguments"} else None
    return decoder(*members["arguments"]) if decoder else members
