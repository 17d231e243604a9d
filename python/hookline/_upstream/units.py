"""The parts of a recipe that are built in or hosted as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["model", "loader", "metric", "optimizer", "scheduler", "hook", "backend"]
Values = dict[str, Any]


@dataclass(eq=False)
class Unit:
    kind: Kind
    key: str
    # What the key `hosted` calls it.
    name: str
    config: Any
    type: str
    # A fault at or below one of these keys is this unit's.
    keys: tuple[str, ...]
    # Why it is hosted. It is built in without any.
    reasons: list[str] = field(default_factory=list)

    def owns(self, key: str) -> bool:
        return any(f"{key}.".startswith(f"{own}.") for own in self.keys)

    @property
    def is_for_training(self) -> bool:
        return self.name == "train_dataloader"


def section(config: Any, *keys: str) -> Values:
    """Empty for anything but a dict, of which the engine complains itself."""
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config if isinstance(config, dict) else {}


def items_at(config: Values, key: str) -> Iterator[tuple[str, Values]]:
    """The dicts of a list with their keys. A lone one is a list of one."""
    *above, last = key.split(".")
    given = section(config, *above).get(last)
    listed = enumerate(given) if isinstance(given, list | tuple) else [(None, given)]
    return ((key if index is None else f"{key}.{index}", item) for index, item in listed if isinstance(item, dict))


def listed_units(kind: Kind, config: Values, key: str, name: str | None = None) -> Iterator[Unit]:
    for path, item in items_at(config, key):
        yield Unit(kind, path, name or str(item.get("type")), item, str(item.get("type")), (path,))


def put(config: Values, key: str, value: Any) -> None:
    node: Any = config
    *above, last = key.split(".")
    for part in above:
        if isinstance(node, dict) and isinstance(node[part], tuple):
            node[part] = list(node[part])
        node = node[int(part) if isinstance(node, list) else part]
    node[int(last) if isinstance(node, list) else last] = value


def add_custom_hook(config: Values, hook: Values) -> None:
    """Last, so that the keys of the others stay as they are."""
    config["custom_hooks"] = [*(item for _, item in items_at(config, "custom_hooks")), hook]


def typed_dicts(value: Any, key: str) -> Iterator[tuple[str, Values]]:
    """All from here down that have a `type`, with their keys."""
    if isinstance(value, dict) and isinstance(value.get("type"), str):
        yield key, value
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    for name, member in members:
        yield from typed_dicts(member, f"{key}.{name}")


def without_scopes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_scopes(member) for key, member in value.items() if key != "_scope_"}
    return type(value)(map(without_scopes, value)) if isinstance(value, list | tuple) else value
