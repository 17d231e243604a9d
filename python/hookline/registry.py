"""The types that a config may name. Register a class or a function in a module that `custom_imports` lists:

@hookline.HOOKS.register_module()
class MyHook(hookline.Hook): ...
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from hookline import _C
from hookline.errors import ConfigError

Factory = TypeVar("Factory", bound=Callable[..., Any])


class Registry:
    """Maps `type` names of one kind to what builds them. The config's other keys are its keywords."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.factories: dict[str, Callable[..., Any]] = {}

    @overload
    def register_module(self, name: Factory) -> Factory: ...
    @overload
    def register_module(self, name: str | None = None, force: bool = False) -> Callable[[Factory], Factory]: ...
    @overload
    def register_module(self, name: str | None = None, force: bool = False, *, module: Factory) -> Factory: ...
    def register_module(self, name: Any = None, force: bool = False, *, module: Any = None) -> Any:
        """A decorator, as in mmcv. `force` takes over a name that is registered already."""
        if callable(name):
            name, module = None, name
        if module is None:
            return lambda factory: self.register_module(name, force, module=factory)
        name = name or module.__name__
        earlier = self.factories.get(name)
        # Running a notebook's cell again defines the same class anew.
        is_taken = _origin(earlier) != _origin(module) if earlier else name in _C.builtin_types(self.kind)
        if is_taken and not force:
            owner = _origin(earlier) if earlier else "hookline itself"
            raise ConfigError(
                f'the {self.kind} "{name}" is registered already, by {owner}; '
                "give yours another name, or pass force=True to replace it"
            )
        self.factories[name] = module
        return module


def _origin(factory: Any) -> str:
    return f"{factory.__module__}.{getattr(factory, '__qualname__', type(factory).__name__)}"


HOOKS = Registry("hook")
MODELS = Registry("model")
DATASETS = Registry("dataset")
METRICS = Registry("metric")
OPTIMIZERS = Registry("optimizer")
"""Called with the parameter groups first."""
COLLATE_FNS = Registry("collate_fn")
"""A function that takes the samples first, or a class whose instances take them."""

REGISTRIES = {registry.kind: registry for registry in (HOOKS, MODELS, DATASETS, METRICS, OPTIMIZERS, COLLATE_FNS)}


def _shown(default: object) -> object:
    return default if default is None or isinstance(default, int | float | str) else repr(default)


@dataclass
class Entry:
    """What the engine needs of a type: its options, so that it can check a config, and how to build it of those."""

    build: Callable[[dict[str, Any]], Any]
    required: list[str] = field(default_factory=list)
    # With their defaults, for `hookline list`.
    optional: dict[str, Any] = field(default_factory=dict)
    takes_any: bool = False

    @classmethod
    def of(
        cls, factory: Callable[..., Any], build: Callable[[dict[str, Any]], Any], skips_first: bool = False
    ) -> "Entry":
        parameters = list(inspect.signature(factory).parameters.values())[skips_first:]
        named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        return cls(
            build,
            [each.name for each in named if each.default is each.empty],
            {each.name: _shown(each.default) for each in named if each.default is not each.empty},
            any(each.kind is each.VAR_KEYWORD for each in parameters),
        )
