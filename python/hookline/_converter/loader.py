"""Finds a recipe's bases, and runs them and it."""

from __future__ import annotations

import ast
import builtins
import copy
import importlib.util
import os
import tokenize
import traceback
from collections.abc import Callable
from pathlib import Path

from .history import History
from .syntax import (
    CopyReferences,
    fill_templates,
    import_or_name,
    imported_types,
    is_read_base,
    is_setting,
    named_as_types,
)
from .values import BASE, Name, RecipeError, Section, Values, fill_references, merge, wrap

MAX_BYTES = 8 << 20
MAX_FILES = 256


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    return Path(spec.origin).parent if spec and spec.origin else None


def find_base(name: str, file: Path) -> Path:
    name = name.replace("\\", "/")
    package, _, inside = name.rpartition("::")
    candidates = [file.parent / os.path.expanduser(name)]
    if package:
        folder = package_folder(package)
        candidates = [folder / ".mim/configs" / inside] if folder else []
    elif name.split("/")[0] in ("configs", "benchmarks"):
        # EasyCV counts these from the root of its repository.
        roots = [*file.absolute().parents, Path.cwd(), package_folder("easycv")]
        candidates += [root / name for root in roots if root]
    for candidate in candidates:
        if candidate.is_file():
            return Path(os.path.normpath(candidate)) if candidate.parent.resolve() == candidate.parent else candidate
    raise RecipeError(f"{file}: {BASE}: cannot find {name}; copy it beside the recipe, and give its relative path")


def find_module(node: ast.ImportFrom, file: Path) -> Path:
    parts = (node.module or "").split(".")
    roots = [*file.absolute().parents]
    installed = package_folder(parts[0])
    roots = roots[node.level - 1 : node.level] if node.level else roots + ([installed.parent] if installed else [])
    for root in roots:
        if (candidate := root.joinpath(*parts).with_suffix(".py")).is_file():
            return candidate
    raise RecipeError(f"{file}: line {node.lineno}: cannot find the base {'.' * node.level}{node.module}")


class Loader:
    def __init__(self, read_json_or_yaml: Callable[[Path], Values]) -> None:
        self.read_json_or_yaml = read_json_or_yaml
        self.history = History()
        self.open_files: list[Path] = []
        self.files_read = 0

    def load(self, file: Path) -> Values:
        return {name: value for name, value in self.load_with_imports(file).items() if not isinstance(value, Name)}

    def load_with_imports(self, file: Path) -> Values:
        if file.resolve() in self.open_files:
            chain = " -> ".join(map(str, [*self.open_files, file]))
            raise RecipeError(f"{file}: {BASE}: a cycle of bases: {chain}; remove one link")
        self.files_read += 1
        if self.files_read > MAX_FILES or file.stat().st_size > MAX_BYTES:
            raise RecipeError(f"{file}: more than the limit of {MAX_FILES} files, or of {MAX_BYTES >> 20} MiB in one")
        self.open_files.append(file.resolve())
        try:
            own, base = self.run(file) if file.suffix.lower() == ".py" else self.read_config(file)
        except RecipeError:
            raise
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            place = f"line {lines[-1]}: " if lines else ""
            raise RecipeError(f"{file}: {place}{type(error).__name__}: {error}") from None
        self.open_files.pop()
        merged = merge(own, base, file)
        self.history.add_file(file, own, base, merged)
        return merged

    def load_bases(self, names: str | list[str] | None, file: Path) -> Section:
        bases, setters = Section(), dict[str, str]()
        for name in [names] if isinstance(names, str) else names or []:
            base = self.load(find_base(name, file))
            if shared := sorted(bases.keys() & base.keys()):
                both = f"{setters[shared[0]]} and {name}"
                raise RecipeError(f"{file}: {BASE}: {shared[0]!r} is set by two bases, {both}; keep it in one")
            setters |= dict.fromkeys(base, name)
            dict.update(bases, wrap(base))
        return bases

    def read_config(self, file: Path) -> tuple[Values, Values]:
        own = self.read_json_or_yaml(file)
        base = self.load_bases(own.pop(BASE, None), file)
        return fill_references(own, base, file), base

    def run(self, file: Path) -> tuple[Values, Values]:
        if file.read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff"):
            text = file.read_text("utf-16")
        else:
            with tokenize.open(file) as source:
                text = source.read()
        tree = CopyReferences().visit(ast.parse(fill_templates(text, file), str(file)))
        scope: Values = {
            "__builtins__": {**vars(builtins), "__import__": import_or_name},
            "__copy__": copy.deepcopy,
            "__file__": str(file),
            "__name__": file.stem,
        }
        base, types_named = Section(), named_as_types(tree)
        # One statement at a time, so that `_base_` stands for the bases' values from the line after it is set.
        for statement in tree.body:
            if isinstance(statement, ast.With) and is_read_base(statement):
                self.import_bases(statement, scope, file)
                continue
            if classes := imported_types(statement, types_named):
                scope.update(classes)
                continue
            exec(compile(ast.Module([statement], []), str(file), "exec"), scope)
            self.history.add_statement(statement, file)
            if scope.get(BASE, base) is not base:
                base = scope[BASE] = self.load_bases(scope[BASE], file)
        return {name: value for name, value in scope.items() if is_setting(name, value)}, base

    def import_bases(self, block: ast.With, scope: Values, file: Path) -> None:
        for node in block.body:
            if not isinstance(node, ast.ImportFrom):
                raise RecipeError(f"{file}: line {node.lineno}: read_base() takes only `from ... import ...`")
            base = wrap(self.load_with_imports(find_module(node, file)))
            for alias in node.names:
                scope.update(base if alias.name == "*" else {alias.asname or alias.name: base[alias.name]})
