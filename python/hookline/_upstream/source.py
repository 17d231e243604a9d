"""What a class's code refers to, as far as that shows without running it."""

import functools
import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from hookline._upstream.compat import MISSING_OPS


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _functions_of(owner: Any) -> Iterator[FunctionType]:
    bases = [base for base in owner.__mro__ if base.__name__ != "Hook"] if isinstance(owner, type) else []
    own = [base for base in bases if not base.__module__.startswith(("torch.", "builtins"))]
    for member in [member for base in own for member in vars(base).values()] if bases else [owner]:
        function = getattr(member, "__func__", member)
        if isinstance(function, FunctionType) and isinstance(function := inspect.unwrap(function), FunctionType):
            yield function


@functools.cache
def names_used_by(owner: Any) -> frozenset[str]:
    """Those of attributes and globals, also in the functions of its own module that it calls."""
    names: set[str] = set()
    waiting = list(_functions_of(owner))
    while waiting:
        function = waiting.pop()
        for name in set(_names_in(function.__code__)) - names:
            names.add(name)
            called = function.__globals__.get(name)
            if isinstance(called, FunctionType) and called.__module__ == function.__module__:
                waiting.append(called)
    return frozenset(names)


def _calls(function: FunctionType, name: str) -> bool:
    """It may only ask whether something is of that class."""
    try:
        return re.search(rf"\b{name}(\.apply)?\(", inspect.getsource(function)) is not None
    except OSError:
        return False


@functools.cache
def missing_ops_of(owner: Any) -> frozenset[str]:
    """The compiled operators that it reaches through mmcv.ops, and that we do not supply."""
    missing: set[str] = set()
    seen, waiting = {owner}, [owner]
    while waiting and MISSING_OPS:
        for function in _functions_of(waiting.pop()):
            names = set(_names_in(function.__code__))
            if "ext_module" in names:
                missing |= names & MISSING_OPS
            for name in names:
                used: Any = function.__globals__.get(name)
                used = getattr(used, "__self__", used) if inspect.isroutine(used) else used  # Such as Function.apply.
                is_op = isinstance(used, type | FunctionType) and used.__module__.startswith("mmcv.ops")
                if is_op and used not in seen and _calls(function, name):
                    seen.add(used)
                    waiting.append(used)
    return frozenset(missing)


def op_named(name: str) -> Any:
    """Some options name a member of mmcv.ops, such as a RoI layer or a kind of NMS."""
    found = getattr(sys.modules.get("mmcv.ops"), name, None)
    found = getattr(found, "__self__", found) if inspect.isroutine(found) else found
    return found if isinstance(found, type | FunctionType) else None


def is_the_users(owner: Any) -> bool:
    package = owner.__module__.partition(".")[0]
    return not package.startswith("mm") and package not in ("easycv", "torch", "torchvision", "timm", "builtins")
