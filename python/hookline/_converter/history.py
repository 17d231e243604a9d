"""Where each option comes from, for the warnings about inherited options and changed variables."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .values import ABSENT, Keys, Section, Values, to_plain, value_at


def names_by_option(node: ast.expr, path: Keys) -> Iterator[tuple[Keys, set[str]]]:
    """The variables that each option of nested dicts is computed from."""
    members: list[tuple[Any, ast.expr]] = []
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "dict" and not node.args:
        members = [(keyword.arg, keyword.value) for keyword in node.keywords]
    elif isinstance(node, ast.Dict):
        members = [(getattr(key, "value", None), node.values[place]) for place, key in enumerate(node.keys)]
    else:
        yield path, {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
    for key, member in members:
        yield from names_by_option(member, (*path, key) if isinstance(key, str) else path)


class Use(NamedTuple):
    """An option as a file has computed it, and the variables that went into it. Values are kept as their repr."""

    file: Path
    value: str
    variables: dict[str, str]


class History:
    """Which file gave what. Merging loses that, and the library's messages need it."""

    def __init__(self) -> None:
        self.layers: list[tuple[Path, Values]] = []
        self.names: dict[Path, dict[Keys, set[str]]] = {}
        self.uses: dict[Keys, Use] = {}

    def add_statement(self, statement: ast.stmt, file: Path) -> None:
        if not isinstance(statement, ast.Assign):
            return
        known = self.names.setdefault(file, {})
        for target in statement.targets:
            if not isinstance(target, ast.Name):
                continue
            found: dict[Keys, set[str]] = {}
            for path, names in names_by_option(statement.value, (target.id,)):
                indirect = [more for other, more in known.items() if other[0] in names]
                found.setdefault(path, set()).update(names.union(*indirect) - {target.id})
            known.update(found)

    def add_file(self, file: Path, own: Values, base: Values, merged: Values) -> None:
        self.layers += [(file, base), (file, own)]
        spelled = functools.cache(lambda name: repr(merged[name]))
        for path, names in self.names.pop(file, {}).items():
            self.uses.pop(path, None)
            if variables := {name: spelled(name) for name in sorted(names) if name in merged}:
                self.uses[path] = Use(file, repr(value_at(merged, path)), variables)

    def last_setter(self, path: Keys) -> int:
        """A Section holds a base's values, of which only those count that the file has changed."""
        last, before = 0, ABSENT
        for number, (_, values) in enumerate(self.layers):
            if (value := value_at(values, path)) is not ABSENT:
                if not isinstance(value_at(values, path[:-1]), Section) or repr(value) != repr(before):
                    last = number
                before = value
        return last

    def inherited(self, options: Values, path: Keys) -> Iterator[Values]:
        """The options of each component that were given for another type than it has now."""
        type_key = "policy" if "policy" in options else "type"
        typed_at = self.last_setter((*path, type_key)) if path and type_key in options else 0
        for key, value in options.items():
            if isinstance(value, dict):
                yield from self.inherited(value, (*path, key))
            if typed_at and (given_at := self.last_setter((*path, key))) < typed_at:
                given = (value_at(values, (*path, type_key)) for _, values in self.layers[given_at::-1])
                old = to_plain(next((name for name in given if name is not ABSENT), None), "")
                if old != options[type_key]:
                    file = str(self.layers[given_at][0])
                    yield {"path": path, "option": key, "file": file, "type_key": type_key, "old_type": old}

    def notes(self, merged: Values, plain: Values) -> Values:
        spelled = functools.cache(lambda name: repr(merged.get(name)))
        uses = [
            {"path": path, "variable": name, "file": str(use.file), "is_changed": spelled(name) != value}
            for path, use in self.uses.items()
            if repr(value_at(merged, path)) == use.value
            for name, value in use.variables.items()
        ]
        bases = [str(file) for file, _ in self.layers[:-2:2]]
        return {"inherited": list(self.inherited(plain, ())), "uses": uses, "bases": bases}
