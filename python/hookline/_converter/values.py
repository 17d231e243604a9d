"""A recipe's values: how they merge with those of its bases, and become JSON."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BASE = "_base_"
DELETE = "_delete_"
ABSENT = object()
# Recipes import these only to name their classes. Nothing of them is run, even if they are installed.
NAMED_ONLY = re.compile(r"(mm[a-z0-9]+|easycv|torch|torchvision)(\.|$)")
# The classes that mmcv registers under other names.
REGISTERED_AS = {"BatchNorm1d": "BN1d", "BatchNorm2d": "BN", "BatchNorm3d": "BN3d", "SyncBatchNorm": "SyncBN"}
REGISTERED_AS |= {"InstanceNorm1d": "IN1d", "InstanceNorm2d": "IN", "InstanceNorm3d": "IN3d", "GroupNorm": "GN"}
REGISTERED_AS |= {"LayerNorm": "LN", "LayerNorm2d": "LN2d", "ConvWS2d": "ConvWS", "ConvAWS2d": "ConvAWS"}
REGISTERED_AS |= {"DeformConv2dPack": "DCN", "ModulatedDeformConv2dPack": "DCNv2"}

Values = dict[str, Any]
Keys = tuple[str, ...]


class RecipeError(Exception):
    pass


class Section(dict[str, Any]):
    """A dict from a base, which a recipe may read and change by attribute."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"the bases have no {key!r} here; they have {', '.join(map(str, self))}")
        return self[key]

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"the bases have no {key!r} here; they have {', '.join(map(str, self))}")

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = wrap(value)

    def __delattr__(self, key: str) -> None:
        del self[key]

    def update(self, *others: Any, **more: Any) -> None:
        """As in mmengine, this merges at every depth."""
        for key, value in dict(*others, **more).items():
            if isinstance(value, dict) and isinstance(self.get(key), Section) and not value.get(DELETE):
                self[key].update(value)
            else:
                self[key] = wrap(without_mark(value))

    merge = update


class Name:
    """Stands for a framework's member, or for a class that is only named as a `type`. It is not imported."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __getattr__(self, member: str) -> Name:
        if member.startswith("__"):
            raise AttributeError(member)
        return Name(f"{self.path}.{member}")

    def __repr__(self) -> str:
        return self.path

    def __call__(self, *args: Any, **options: Any) -> None:
        raise TypeError(f"{self.path} cannot be called in a recipe; write dict(type=..., ...) or the value itself")


def wrap(value: Any) -> Any:
    if isinstance(value, dict):
        return Section({key: wrap(member) for key, member in value.items()})
    return type(value)(map(wrap, value)) if type(value) in (list, tuple) else value


def without_mark(value: Any) -> Any:
    return {key: member for key, member in value.items() if key != DELETE} if isinstance(value, dict) else value


def merge(own: Values, base: Values, file: Path, path: str = "") -> Values:
    merged = dict(base)
    for key, value in own.items():
        if not isinstance(value, dict) or key not in base:
            merged[key] = value
        elif value.get(DELETE) or base[key] is None:
            merged[key] = without_mark(value)
        elif isinstance(base[key], dict):
            merged[key] = merge(without_mark(value), base[key], file, f"{path}{key}.")
        else:
            raise RecipeError(f"{file}: {path}{key}: is a dict here and not in the base; add {DELETE}=True to it")
    return merged


def value_at(value: Any, path: Keys) -> Any:
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def fill_references(value: Any, base: Values, file: Path) -> Any:
    """For JSON and YAML, where `{{_base_.x}}` arrives as text."""
    if isinstance(value, dict):
        return {key: fill_references(member, base, file) for key, member in value.items()}
    if isinstance(value, list):
        return [fill_references(item, base, file) for item in value]
    if not isinstance(value, str) or not (match := re.fullmatch(r"\{\{ *_base_\.(\S+?) *\}\}", value)):
        return value
    found: Any = base
    for key in match[1].split("."):
        found = found[int(key)] if isinstance(found, (list, tuple)) else value_at(found, (key,))
        if found is ABSENT:
            raise RecipeError(f"{file}: the bases have no {match[1]!r}; correct the name")
    return copy.deepcopy(found)


def to_plain(value: Any, path: str) -> Any:
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, dict):
        return {str(key): to_plain(member, f"{path}.{key}") for key, member in without_mark(value).items()}
    if isinstance(value, (list, tuple, range)):
        return [to_plain(item, f"{path}.{index}") for index, item in enumerate(value)]
    if isinstance(value, (set, frozenset)):
        return to_plain(sorted(value, key=repr), path)
    if isinstance(value, Name):
        name = value.path.rpartition(".")[2]
        # mmengine imports any other class by its path.
        return REGISTERED_AS.get(name, name) if NAMED_ONLY.match(value.path) else value.path
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return to_plain(value.tolist(), path)
    raise RecipeError(
        f"{path[1:]}: an object of type {type(value).__name__} cannot be written as JSON; use plain values"
    )


def paths_beyond_json(value: Any, path: Keys) -> Iterator[Keys]:
    """Those of tuples, and of dicts whose keys are numbers."""
    if isinstance(value, tuple) or (isinstance(value, dict) and {type(key) for key in value} == {int}):
        yield path
    if isinstance(value, (dict, list, tuple)):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_beyond_json(member, (*path, str(key)))
