"""Python objects in a config. The engine's config has only names for them."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import nn, optim
from torch.utils import data

from hookline._data import Batches
from hookline.errors import ConfigError
from hookline.hooks import Hook, OptimizerHook, _BuiltinHook
from hookline.metrics import is_metric

# The keys under which an object is a component, and not an option of one.
KINDS = {
    "model": ("model",),
    "optimizer": ("optimizer",),
    "dataset": ("train", "val", "test", "dataset"),
    "collate_fn": ("collate_fn",),
    "metric": ("metric", "val_evaluator", "test_evaluator"),
    "hook": ("custom_hooks", "hooks", "optimizer_config", "default_hooks"),
}
BASES: dict[str | None, Any] = {
    "model": nn.Module,
    "optimizer": optim.Optimizer,
    "dataset": data.Dataset | data.DataLoader | Batches,
    "hook": Hook,
}
SCHEDULES = ("lr_config", "param_scheduler", "custom_hooks")


def _kind_at(path: tuple[str, ...]) -> str | None:
    """Named optimizers and default hooks stand one level below their key."""
    keys = path[-2:] if path[-2:-1] in (("optimizer",), ("default_hooks",)) else path[-1:]
    return next((kind for kind, known in KINDS.items() for key in keys if key in known), None)


def _stands_for_component(path: tuple[str, ...]) -> bool:
    """For a class. One level below, it is a `type`, or an option such as the base of a wrapping optimizer."""
    return any(path[-1:] == (key,) for keys in KINDS.values() for key in keys) and "type" not in path


def _is_component(kind: str | None, value: object) -> bool:
    if kind in BASES:
        return isinstance(value, BASES[kind])
    return is_metric(value) if kind == "metric" else kind == "collate_fn" and callable(value)


class Objects:
    def __init__(self) -> None:
        # By kind and name.
        self.instances: dict[tuple[str, str], Any] = {}
        self.factories: dict[tuple[str, str], Callable[..., Any]] = {}
        self._options: dict[str, Any] = {}
        self._names: set[str] = set()

    def _name(self, value: object) -> str:
        wanted = (
            f"python.{getattr(value, '__name__', type(value.source if isinstance(value, Batches) else value).__name__)}"
        )
        name, copies = wanted, 1
        while name in self._names:
            copies += 1
            name = f"{wanted}#{copies}"
        self._names.add(name)
        return name

    def to_names(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if path in [("device",), ("optimizer_config", "dtype"), ("optim_wrapper", "dtype")]:
            return str(value).removeprefix("torch.")
        if isinstance(value, optim.lr_scheduler.LRScheduler) and len(path) == 1 and path[0] in SCHEDULES:
            raise ConfigError(f"{path[0]}: PyTorch's schedulers go in as custom_hooks=[LRSchedulerHook(scheduler)]")
        if isinstance(value, OptimizerHook) and path == ("custom_hooks",):
            raise ConfigError("custom_hooks: the run has an OptimizerHook already; pass yours as optimizer_config")
        if isinstance(value, type) and _stands_for_component(path):
            return self.to_names({"type": value}, path)
        if _is_component(kind := _kind_at(path), value) and kind:
            self.instances[kind, name := self._name(value)] = value
            return {"type": name, **(self.to_names(value.options) if isinstance(value, _BuiltinHook) else {})}
        if path[-1:] == ("type",) and callable(value) and (kind := _kind_at(path[:-1])):
            self.factories[kind, name := self._name(value)] = value
            return name
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {key: self.to_names(member, (*path, key)) for key, member in value.items()}
        if isinstance(value, list | tuple):
            items = [self.to_names(item, path) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic):
            return value.item()
        self._options[name := self._name(value)] = value
        return name

    def to_objects(self, value: Any) -> Any:
        """The options of a Python component, as they were given."""
        if isinstance(value, dict):
            return {key: self.to_objects(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.to_objects, value))
        return self._options.get(value, value) if isinstance(value, str) else value
