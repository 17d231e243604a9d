"""Runs a Python recipe of mmcv's, EasyCV's or mmengine's, and prints its values as JSON.

It needs the standard library only. The build embeds it in the library, which runs it with python3, and reads
the JSON and YAML bases for it.
"""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import importlib.util
import json
import os
import re
import sys
import tokenize
import traceback
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

BASE = "_base_"
DELETE = "_delete_"
NOTES = "__notes__"
ABSENT = object()
MAX_BYTES = 8 << 20
MAX_FILES = 256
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


class CopyReferences(ast.NodeTransformer):
    """Python reads `{{_base_.x}}` as a set in a set. It means a copy of the base's value."""

    def visit_Set(self, node: ast.Set) -> ast.AST:
        inner = node.elts[0]
        if isinstance(inner, ast.Set) and len(node.elts) == len(inner.elts) == 1:
            call = ast.Call(ast.Name("__copy__", ast.Load()), [ByIndex().visit(inner.elts[0])], [])
            return ast.fix_missing_locations(ast.copy_location(call, node))
        return self.generic_visit(node)


class ByIndex(ast.NodeTransformer):
    """A key may be called `keys` or `items`, as a dict's methods are."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.Subscript(self.visit(node.value), ast.Constant(node.attr), ast.Load())


def fill_templates(text: str, file: Path) -> str:
    known = {
        "fileDirname": str(file.absolute().parent),
        "fileBasename": file.name,
        "fileBasenameNoExtension": file.stem,
        "fileExtname": file.suffix,
    }

    def escaped(value: str) -> str:
        return re.sub(r"""[\\'"]""", r"\\\g<0>", value).replace("\n", "\\n")

    def from_environment(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if name in os.environ:
            return escaped(os.environ[name])
        if not default:
            raise RecipeError(f"{file}: the environment variable {name} is not set, and has no default; set it")
        return default

    text = re.sub(r"\{\{\s*(" + "|".join(known) + r")\s*\}\}", lambda match: escaped(known[match[1]]), text)
    return re.sub(r"""\{\{['"]?\s*\$(?P<name>\w+)\s*:\s*(?P<default>\S*?)\s*['"]?\}\}""", from_environment, text)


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


def import_or_name(name: str, scope: Any = None, _locals: Any = None, members: Any = (), level: int = 0) -> Any:
    if level == 0 and NAMED_ONLY.match(name):
        return Name(name if members else name.split(".")[0])
    return builtins.__import__(name, scope, None, members, level)


def named_as_types(tree: ast.AST) -> set[str]:
    """The variables that are used as `type=...`, and in no other way."""
    as_types = [node.value for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "type"]
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return {use.id for use in uses} - {use.id for use in uses if use not in as_types}


def imported_types(statement: ast.stmt, types_named: set[str]) -> Values:
    """Empty unless it is an import of nothing else."""
    if not isinstance(statement, ast.ImportFrom) or statement.level > 0:
        return {}
    names = {alias.asname or alias.name: Name(f"{statement.module}.{alias.name}") for alias in statement.names}
    return (
        names
        if names.keys() <= types_named
        and all(alias.name[0].isupper() and not alias.name.isupper() for alias in statement.names)
        else {}
    )


def is_read_base(node: ast.With) -> bool:
    return ast.unparse(node.items[0].context_expr).endswith("read_base()")


def is_setting(name: str, value: Any) -> bool:
    is_code = isinstance(value, (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type))
    return not name.startswith("__") and name not in (BASE, "_deprecation_") and not is_code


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
        return {"inherited": list(self.inherited(plain, ())), "uses": uses}


class Library:
    """The process that has started this one. What the recipe prints or reads must not mix with what it is told."""

    def __init__(self) -> None:
        self.output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        self.answers = os.fdopen(os.dup(self.output.fileno()), "rb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def tell(self, message: bytes) -> None:
        self.output.write(message)
        self.output.flush()

    def read_config(self, file: Path) -> Values:
        self.tell(b"\0" + os.fsencode(file) + b"\0")
        values: Values = json.loads(self.answers.readline())
        return values


class Loader:
    def __init__(self, library: Library) -> None:
        self.library = library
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
        bases = Section()
        for name in [names] if isinstance(names, str) else names or []:
            base = self.load(find_base(name, file))
            if shared := sorted(bases.keys() & base.keys()):
                raise RecipeError(f"{file}: {BASE}: {shared[0]!r} is set by two bases; keep it in one")
            dict.update(bases, wrap(base))
        return bases

    def read_config(self, file: Path) -> tuple[Values, Values]:
        own = self.library.read_config(file)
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


def convert(file: Path, library: Library, adds_notes: bool) -> Values:
    plain = {}
    loader = Loader(library)
    merged = loader.load(file)
    for name, value in merged.items():
        try:
            plain[name] = to_plain(value, f".{name}")
        except RecipeError as error:
            # An object at the top, such as a file that the recipe has read, can only be a helper.
            if isinstance(value, (dict, list, tuple)):
                raise RecipeError(f"{file}: {error}") from None
        except RecursionError:
            raise RecipeError(f"{file}: {name}: contains itself, or is nested too deeply") from None
    if not adds_notes:
        return plain
    not_json = [path for name in plain for path in paths_beyond_json(merged[name], (name,))]
    return {**plain, NOTES: {**loader.history.notes(merged, plain), "not_json": not_json}}


def main() -> int:
    file = Path(sys.argv[1])
    warnings.filterwarnings("ignore", "invalid escape sequence")  # Public recipes write regexes in plain strings.
    library = Library()
    try:
        library.tell(json.dumps(convert(file, library, sys.argv[2] == "notes")).encode())
    except (RecipeError, OSError) as error:
        library.tell((str(error) if str(error).isprintable() else ascii(str(error))[1:-1]).encode())
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
