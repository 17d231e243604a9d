"""What a module holds: saving it, putting it back, and seeing what a forward pass writes."""

from __future__ import annotations

import contextlib
import copy
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

REGISTERED = ("_parameters", "_buffers", "_modules")
NUMBERS_AND_TEXT = (bool, int, float, complex, str, bytes, type(None))


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def same_values(first: Tensor, second: Tensor) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    return bool(((first == second) | (first.isnan() & second.isnan())).all())


def is_dense(thing: object) -> bool:
    return isinstance(thing, Tensor) and thing.layout == torch.strided and not thing.is_meta


def contents_of(module: nn.Module) -> Iterator[tuple[str, Any]]:
    """Everything that a module's attributes lead to, by dotted name. Other objects are opened one level deep."""
    seen: set[int] = set()

    def walk(name: str, thing: Any, opens_objects: bool) -> Iterator[tuple[str, Any]]:
        yield name, thing
        if isinstance(thing, (Tensor, *NUMBERS_AND_TEXT)) or id(thing) in seen:
            return
        if not isinstance(thing, tuple):
            seen.add(id(thing))
        if isinstance(thing, dict):
            for key, item in thing.items():
                is_registry = isinstance(key, str) and key in REGISTERED
                yield from walk(name if is_registry else f"{name}.{key}".removeprefix("."), item, opens_objects)
        elif isinstance(thing, (list, tuple, deque)):
            for index, item in enumerate(thing):
                yield from walk(f"{name}.{index}", item, opens_objects)
        elif isinstance(thing, nn.Module):
            yield from walk(name, vars(thing), True)
        elif opens_objects and hasattr(thing, "__dict__") and not isinstance(thing, (type, ModuleType)):
            yield from walk(name, vars(thing), False)

    return walk("", module, True)


class SavedTensor:
    """A tensor's memory and its values, since `.data =` changes the first."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.memory, self.values = tensor, tensor.data, tensor.detach().clone()

    def restore(self) -> None:
        if not same_values(self.memory, self.values):
            self.memory.copy_(self.values)
        if not self.tensor.is_set_to(self.memory):
            self.tensor.data = self.memory


def refill(container: Any, saved: Any) -> None:
    def identities(items: Any) -> list[int]:
        return [*map(id, items), *map(id, items.values() if isinstance(items, dict) else ())]

    if identities(container) != identities(saved):
        container.clear()
        (container.update if isinstance(container, (dict, set)) else container.extend)(saved)


@contextlib.contextmanager
def restored(module: nn.Module, *, keeps_attributes: bool = False) -> Iterator[None]:
    """Puts back the random generator, the parameters and buffers, and unless they are kept all other attributes."""
    known = tensors_of(module)
    things = list(known.values()) if keeps_attributes else [thing for _, thing in contents_of(module)]
    tensors = [SavedTensor(thing) for thing in things if is_dense(thing)]
    containers = [
        (thing, dict(thing) if isinstance(thing, dict) else list(thing))
        for thing in things
        if isinstance(thing, (dict, list, set, deque))
    ]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for container, saved in containers:
            refill(container, saved)
        for name, tensor in tensors_of(module).items():
            if known.get(name, tensor) is not tensor:
                owner, _, own_name = name.rpartition(".")
                setattr(module.get_submodule(owner), own_name, known[name])
        for entry in tensors:
            entry.restore()


def plain_attributes(module: nn.Module, registered: Mapping[str, Tensor]) -> dict[str, Any]:
    """Copies of the numbers, text and tensors that a module holds beside `registered`."""
    own = {id(tensor) for name, tensor in tensors_of(module).items() if name in registered}
    return {
        name: thing.detach().clone() if isinstance(thing, Tensor) else copy.copy(thing)
        for name, thing in contents_of(module)
        if isinstance(thing, (set, *NUMBERS_AND_TEXT)) or (is_dense(thing) and id(thing) not in own)
    }


def changed_attributes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    def is_same(first: Any, second: Any) -> bool:
        if isinstance(first, Tensor) and isinstance(second, Tensor):
            return same_values(first, second)
        return type(first) is type(second) and (first == second or (first != first and second != second))

    return [name for name in {**before, **after} if not is_same(before.get(name), after.get(name))]


class Writes(TorchDispatchMode):
    """Notes the parameters and buffers that are written. Comparing values would miss a clamp with nothing to do yet."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.module = module
        self.memory = {name: tensor.data for name, tensor in tensors_of(module).items()}
        self.addresses: set[int] = set()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        given = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False), **(kwargs or {}))
        for argument in func._schema.arguments:
            if argument.is_write:
                targets = given.get(argument.name)
                for target in targets if isinstance(targets, (list, tuple)) else [targets]:
                    if isinstance(target, Tensor) and is_dense(target) and target.numel():
                        self.addresses.add(target.untyped_storage().data_ptr())
        return func(*args, **(kwargs or {}))

    def in_place(self) -> set[str]:
        return {name for name, memory in self.memory.items() if memory.untyped_storage().data_ptr() in self.addresses}

    def replaced(self) -> set[str]:
        """By `.data =`, or by another tensor under the same name."""
        now = tensors_of(self.module)
        return {name for name, memory in self.memory.items() if name not in now or not now[name].is_set_to(memory)}
