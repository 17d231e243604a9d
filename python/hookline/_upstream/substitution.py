"""Chooses the units of a recipe that come from upstream, and writes them into its config."""

import contextlib
import copy
import importlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypedDict

from hookline._upstream.checks import Fault, faults_of
from hookline._upstream.easycv_generation import EasycvGeneration
from hookline._upstream.generation import Generation, Request
from hookline._upstream.mmcv_generation import MmcvGeneration
from hookline._upstream.mmengine_generation import MmengineGeneration
from hookline._upstream.source import is_the_users, names_used_by
from hookline._upstream.toolbox import find_toolbox, is_installed, pip_line
from hookline._upstream.units import Unit, Values, typed_dicts, without_scopes
from hookline.registry import REGISTRIES

# A hook that names one of these needs that unit to be Python's.
NAMES_OF = {
    "model": {"model"},
    "train_dataloader": {"train_dataloader", "data_loader", "dataloader"},
    "val_dataloader": {"val_dataloader", "val_loop"},
}
MOST_REASONS = 5


class Component(TypedDict):
    key: str
    type: str
    source: str
    reasons: list[str]


@dataclass
class Substitution:
    settings: Values = field(default_factory=dict)
    unsupported: list[Fault] = field(default_factory=list)
    components: list[Component] = field(default_factory=list)
    follows_toolbox: bool = False


def generation_for(request: Request, host: Any) -> Generation:
    toolbox = find_toolbox(request["config"], request["dialect"])
    if request["dialect"] == "mmengine":
        return MmengineGeneration(request, toolbox, host)
    is_easycv = toolbox == "easycv" or (toolbox is None and request["dialect"] == "easycv")
    return (EasycvGeneration if is_easycv else MmcvGeneration)(request, toolbox, host)


class Choice:
    """Gives each unit that must be hosted its reasons."""

    def __init__(self, generation: Generation, result: Substitution) -> None:
        self._generation, self._units, self._result = generation, generation.units, result
        self._forced = dict(self._read_forced())

    def _read_forced(self) -> Iterator[tuple[str, bool]]:
        given, names = self._generation.values.get("hosted"), [unit.name for unit in self._units]
        if isinstance(given, bool):
            yield from dict.fromkeys(names, given).items()
        elif isinstance(given, dict) and all(isinstance(value, bool) for value in given.values()):
            yield from given.items()
            # A test has only some of the units.
            for name in given.keys() - names if self._generation.has_all_units else ():
                problem = f"the recipe has no such component; choose from {', '.join(dict.fromkeys(names))}"
                self._result.unsupported.append((f"hosted.{name}", problem))
        elif given is not None:
            self._result.unsupported.append(("hosted", "must be true, false, or a dict of those by component"))

    def _host(self, unit: Unit, reason: str) -> None:
        if self._forced.get(unit.name, True) and reason not in unit.reasons and len(unit.reasons) < MOST_REASONS:
            unit.reasons.append(reason)

    def _pull(self, name: str, reason: str) -> None:
        for unit in self._units:
            if name in (unit.name, unit.kind) and not unit.reasons and not is_registered_with_us(unit):
                self._host(unit, reason)

    def by_faults(self, faults: list[list[str]]) -> None:
        for unit in self._units:
            if is_registered_with_us(unit):
                continue
            for key, message in faults:
                if unit.owns(key) and not key.endswith("_scope_"):
                    self._host(unit, f"{key}: {message.partition(';')[0]}")
            if self._forced.get(unit.name) and self._generation.can_force(unit):
                self._host(unit, "the key hosted asks for it")

    def by_users_classes(self) -> None:
        """The user may have registered a class of their own under a name that is built in."""
        for unit in self._units:
            kinds = ("dataset", "transform") if unit.kind == "loader" else (unit.kind,)
            for key, options in (
                () if unit.reasons or is_registered_with_us(unit) else typed_dicts(unit.config, unit.key)
            ):
                found = (self._generation.find(kind, options["type"]) for kind in kinds)
                if any(factory and is_the_users(factory) for factory in found):
                    self._host(unit, f"{key}.type: {options['type']} is a class of your own")

    def by_needs(self) -> None:
        generation = self._generation
        for hook in [unit for unit in self._units if unit.kind == "hook" and unit.reasons]:
            used = names_used_by(factory) if (factory := generation.find("hook", hook.type)) else frozenset()
            for name, names in NAMES_OF.items():
                if used & names:
                    self._pull(name, f"{hook.type} works on it")
        for name, reason in generation.needs():
            self._pull(name, reason)
        if generation.request["predicts"] and generation.hosts("loader"):
            self._pull("model", "it predicts with a hosted pipeline")
        mixes = generation.mixes_with_builtin_parts()
        for kind in () if mixes or not generation.toolbox else ("loader", "metric", "hook"):
            if generation.hosts(kind):
                self._pull("model", f"a hosted {kind} takes upstream's batches")
        if generation.hosts("model") and (not mixes or generation.request["predicts"]):
            for kind in "loader", "metric":
                self._pull(kind, "the model is hosted")


def is_registered_with_us(unit: Unit) -> bool:
    kind = "dataset" if unit.kind == "loader" else unit.kind
    return unit.type.startswith("python.") or (kind in REGISTRIES and unit.type in REGISTRIES[kind].factories)


def _missing_packages(generation: Generation) -> str | None:
    dialect = generation.request["dialect"]
    if missing := [name for name in generation.required_packages() if not is_installed(name)]:
        return f"to take it from {generation.package}, run {pip_line(dialect, *missing)}"
    if is_installed("mmcv") and importlib.import_module("mmcv").__version__.startswith("1.") == (dialect == "mmengine"):
        wanted = pip_line(dialect, *dict.fromkeys(("mmcv", *generation.required_packages())))
        return f"the installed mmcv is of the other generation; in another environment, run {wanted}"
    return None


def _choose(generation: Generation, result: Substitution) -> None:
    choice = Choice(generation, result)
    choice.by_faults(generation.request["faults"])
    wanted = [unit for unit in generation.units if unit.reasons]
    may_override = generation.values.get("custom_imports") and generation.package in sys.modules
    if not wanted and not may_override:
        return
    if problem := _missing_packages(generation):
        is_asked_for = generation.toolbox or generation.values.get("hosted")
        result.unsupported += [(unit.key, problem) for unit in wanted[:1] if is_asked_for]
        for unit in wanted:
            unit.reasons.clear()
        return
    generation.import_packages()
    if may_override:
        choice.by_users_classes()
    choice.by_needs()
    for unit in generation.units:
        result.unsupported += faults_of(generation.as_checked(unit), generation) if unit.reasons else ()


def substitute(generation: Generation) -> Substitution:
    result = Substitution()
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Some packages print as they are imported.
            _choose(generation, result)
    except ModuleNotFoundError as error:
        name = (error.name or "").partition(".")[0]
        line = pip_line(generation.request["dialect"], name)
        problem = f"needs {name}; run {line}" if name and not is_installed(name) else f"cannot be imported: {error}"
        result.unsupported.append(("model", f"{generation.package} {problem}"))
    except (ImportError, AssertionError) as error:  # The toolboxes assert the version of mmcv.
        result.unsupported.append(("model", f"{generation.package} cannot be imported: {error}"))

    written = generation.values
    config = without_scopes(copy.deepcopy(written))
    generation.rewrite(config)
    result.settings = {
        key: config.get(key) for key in written | config if repr(config.get(key)) != repr(written.get(key))
    }
    result.follows_toolbox = generation.hosts("model") and generation.toolbox is not None
    for unit in generation.units:
        factory = generation.find(unit.kind, unit.type) if unit.reasons and unit.kind in ("hook", "model") else None
        is_own = is_the_users(factory) if factory else not unit.reasons and is_registered_with_us(unit)
        source = "Python" if is_own else generation.package if unit.reasons else "built in"
        result.components.append(Component(key=unit.key, type=unit.type, source=source, reasons=unit.reasons))
    return result
