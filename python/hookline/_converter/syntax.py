"""What recipes write that is not plain Python, or must not run as such."""

from __future__ import annotations

import ast
import builtins
import os
import re
import types
from pathlib import Path
from typing import Any

from .values import BASE, NAMED_ONLY, Name, RecipeError, Values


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
