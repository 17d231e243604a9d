"""What mmcv 1.x and mmengine have in common: the components of one run, built through their registries."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, TypedDict

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from hookline._data import Loader
from hookline._upstream.components import ConstructedOptimizer, HostedDataset, HostedModel, ValPass
from hookline._upstream.data_state import DataState
from hookline._upstream.hooks import Bookkeeper, HostedHook
from hookline._upstream.toolbox import CLASSIFYING
from hookline._upstream.tuples import with_tuples
from hookline._upstream.units import Kind, Unit, Values, section
from hookline.errors import ConfigError
from hookline.registry import Entry

if TYPE_CHECKING:
    from hookline._host import Host
    from hookline._upstream.runners import RunnerView


class Request(TypedDict):
    config: Values
    file: str
    dialect: str
    # Each a key and a message.
    faults: list[list[str]]
    evaluates: bool
    tests: bool
    predicts: bool


def call_with_known(function: Callable[..., Any], *arguments: Any, **offered: Any) -> Any:
    """The toolboxes' functions of one name each take some of the options."""
    known = inspect.signature(function).parameters
    return function(*arguments, **{key: value for key, value in offered.items() if key in known})


class Generation(ABC):
    base: str
    """The package that has the runner."""

    def __init__(self, request: Request, toolbox: str | None, host: Host) -> None:
        self.request, self.toolbox, self.host, self.runner = request, toolbox, host, host.runner
        self.package = toolbox or self.base
        self.values = request["config"]
        self.has_all_units = request["evaluates"] and not request["tests"]
        self.units = list(self.find_units())
        self.entries: dict[str, dict[str, Entry]] = {}
        # These fill as the engine asks for the components.
        self.model: HostedModel | None = None
        self.loaders: dict[str, DataLoader[Any]] = {}
        self.train_loader: Loader | None = None
        self.data_state: DataState | None = None
        self.hooks: list[HostedHook] = []
        self.val_pass: ValPass | None = None
        self.meta: Values = {}
        self.epoch_length = 0
        self.is_endless = False
        # The loaders whose first pass has drawn its workers' seed.
        self.has_drawn: list[str] = []

    # Reading the recipe. These import nothing.

    @abstractmethod
    def find_units(self) -> Iterator[Unit]: ...

    @abstractmethod
    def rewrite(self, config: Values) -> None:
        """Puts a type of `entries` in the place of each hosted unit."""

    def required_packages(self) -> list[str]:
        return list(dict.fromkeys([self.base, *(["mmcv", self.toolbox] if self.toolbox else [])]))

    def hosts(self, kind_or_name: str) -> bool:
        return any(unit.reasons for unit in self.units if kind_or_name in (unit.kind, unit.name))

    def hosted(self, kind: Kind) -> list[Unit]:
        return [unit for unit in self.units if unit.kind == kind and unit.reasons]

    def can_force(self, unit: Unit) -> bool:
        """What the engine is there to do stays with it, unless the user names that very hook."""
        is_named = unit.name in section(self.values, "hosted")
        return is_named or unit.key.startswith("custom_hooks") or unit.kind not in ("hook", "backend")

    def add_entry(self, kind: str, unit: Unit, build: Callable[[Values], Any]) -> Values:
        known = self.entries.setdefault(kind, {})
        name = wanted = f"{self.package}.{unit.type}"
        while name in known:
            name = f"{wanted}#{len(known) + 1}"

        def build_in_run(options: Values) -> Any:
            if kind not in ("metric", "optimizer"):  # `check` builds those, and they wait until they are used.
                self.begin()
            with self.blaming(unit) if kind in ("model", "hook") else contextlib.nullcontext():
                return build(options)

        known[name] = Entry(build_in_run, optional={"pipeline": None}, takes_any=True)
        return {"type": name}

    @contextlib.contextmanager
    def blaming(self, unit: Unit) -> Iterator[None]:
        """Upstream's own errors name neither the file nor the key."""
        try:
            yield
        except (TypeError, KeyError, AssertionError, OSError) as error:
            traceback.print_exception(error)
            place = f"{self.request['file'] or 'config'}: {unit.key}"
            raise ConfigError(f"{place}: {self.package} cannot build it: {error}; correct its options") from error

    def model_entry(self, unit: Unit) -> Values:
        return self.add_entry("model", unit, lambda _: self.host.adopt_module(self._make_model()))

    def dataset_entry(self, unit: Unit) -> Values:
        return self.add_entry("dataset", unit, lambda options: HostedDataset(self, unit, "pipeline" in options))

    def optimizer_entry(self, unit: Unit) -> Values:
        return self.add_entry("optimizer", unit, lambda _: ConstructedOptimizer(self, unit))

    def hook_entry(self, unit: Unit, priority: str | None = None) -> Values:
        def build(_: Values) -> HostedHook:
            options = self.config_of(unit.config)
            chosen = options.pop("priority", priority)
            self.hooks.append(HostedHook(self, self.build_hook(unit, options), chosen))
            return self.hooks[-1]

        return self.add_entry("hook", unit, build)

    # Asking the packages.

    @abstractmethod
    def import_packages(self) -> None: ...

    @abstractmethod
    def find(self, kind: str, name: str, scope: str | None = None) -> Any:
        """The class that is registered under that name, or None."""

    @abstractmethod
    def names(self, kind: str) -> Iterable[str]: ...

    def as_checked(self, unit: Unit) -> Unit:
        return unit

    def needs(self) -> Iterator[tuple[str, str]]:
        """The units that must be hosted because another is, and why."""
        optimizer = next((unit for unit in self.units if unit.kind == "optimizer"), None)
        if optimizer and self.groups_parameters():
            if self.hosts("model") and "dcn" in repr(self.values["model"]).lower():
                yield "optimizer", "upstream groups the offsets of deformable convolutions apart"
            sections = section(self.values, "optim_wrapper"), section(self.values, "optimizer")
            if (
                self.hosts("model")
                and self.toolbox not in CLASSIFYING
                and any("constructor" in each for each in sections)
            ):
                yield "optimizer", "a built-in constructor of that name is another toolbox's"
            if optimizer.reasons:
                yield "model", "the optimizer's constructor works on it"

    @abstractmethod
    def groups_parameters(self) -> bool:
        """Whether the optimizer is built from the model, and not from its parameters alone."""

    def module(self, name: str) -> Any:
        return importlib.import_module(f"{self.package}.{name}")

    # Building.

    @property
    def cleanup(self) -> ExitStack:
        return self.host.cleanup

    @abstractmethod
    def config_class(self) -> Any: ...

    def config_of(self, values: Values) -> Any:
        """A copy with attributes, as upstream's classes are given."""
        values = self.host.objects.to_objects(values)
        is_text = self.request["file"] and not self.request["file"].lower().endswith(".py")
        return self.config_class()(with_tuples(values) if is_text else values)

    def begin(self) -> None:
        """Sets up what upstream's script would, before its first component is built."""
        if "view" not in vars(self):
            if self.request["tests"]:  # Standard output is for the results.
                self.cleanup.enter_context(contextlib.redirect_stdout(sys.stderr))
            self.view: RunnerView = self.set_up()

    @abstractmethod
    def set_up(self) -> RunnerView: ...

    def limit_opencv_threads(self, threads: int) -> None:
        if self.hosts("loader") and (cv2 := sys.modules.get("cv2")):
            self.cleanup.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(threads)

    def _make_model(self) -> HostedModel:
        self.model = HostedModel(self, self.build_model())
        return self.model

    @abstractmethod
    def build_model(self) -> nn.Module: ...

    @abstractmethod
    def build_dataset(self, unit: Unit, is_val_phase: bool) -> Any: ...

    @abstractmethod
    def build_loader(self, unit: Unit, dataset: Any, seed: int, is_val_phase: bool) -> DataLoader[Any]: ...

    @abstractmethod
    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer: ...

    @abstractmethod
    def build_hook(self, unit: Unit, options: Any) -> Any: ...

    @abstractmethod
    def loader_options(self, name: str) -> Values:
        """Under the DataLoader's names, as upstream's script would have them."""

    def draw_base_seed(self, name: str) -> None:
        """As upstream's DataLoader does at the start of a pass, so that the model's random numbers are the same."""
        options = self.loader_options(name)
        is_endless = name == "train_dataloader" and (self.is_endless or "Infinite" in str(options.get("sampler")))
        if name not in self.has_drawn or not (is_endless or options.get("persistent_workers")):
            self.has_drawn = sorted({*self.has_drawn, name})
            torch.empty((), dtype=torch.int64).random_()

    def before_train_pass(self) -> None:
        if self.train_loader is None:
            self.draw_base_seed("train_dataloader")

    def attach(self, epoch_length: int) -> None:
        self.epoch_length = epoch_length  # The engine's runner knows it only once it runs.
        if "view" in vars(self):
            for key, value in self.meta.items():
                self.runner.set_meta(key, value)
            self.runner._register_hook(Bookkeeper(self), "HIGHEST", f"{self.base}.Runner")

    # Running.

    def in_upstream(self) -> AbstractContextManager[object]:
        """Around a model's step and a hook's event."""
        return contextlib.nullcontext()

    @abstractmethod
    def train_step(self, model: nn.Module, batch: Any) -> tuple[Tensor, Values]:
        """The loss, and what is logged."""

    @abstractmethod
    def test_step(self, model: nn.Module, batch: Any) -> Any: ...

    @abstractmethod
    def test_pipeline(self) -> list[Any]:
        """Its steps, but for those that need annotations."""

    @abstractmethod
    def batch_for_image(self, file: str) -> Any: ...

    # A classifier's parts mix with built-in ones, whose batches are "inputs" and "labels" and whose results are scores.

    def mixes_with_builtin_parts(self) -> bool:
        """Only for one label an image, and images of one size."""
        parts = repr([unit.config for unit in self.units if unit.kind in ("model", "loader", "metric")])
        return self.toolbox in CLASSIFYING and not re.search("MultiLabel|Regression|pseudo_collate", parts)

    @functools.cached_property
    def has_builtin_consumer(self) -> bool:
        is_builtin = (not unit.reasons for unit in self.units if unit.kind in ("model", "metric"))
        return self.toolbox in CLASSIFYING and any(is_builtin)

    def needs_scores(self) -> bool:
        return self.toolbox in CLASSIFYING and any(not unit.reasons for unit in self.units if unit.kind == "metric")

    @staticmethod
    @abstractmethod
    def to_fields(batch: Any) -> dict[str, Tensor]: ...

    @abstractmethod
    def from_fields(self, fields: Values) -> Any: ...

    @abstractmethod
    def to_scores(self, results: Any) -> Tensor: ...

    @abstractmethod
    def from_scores(self, scores: Tensor, batch: Any) -> Any: ...

    def results_for(self, scores: Tensor | None, batch: Any) -> Any:
        """Those of the current batch, as upstream's metrics and hooks take them."""
        if self.model:
            return self.model.results
        return self.from_scores(scores, batch) if self.toolbox in CLASSIFYING and scores is not None else scores

    def upstream_batch(self, batch: Any) -> Any:
        if self.toolbox not in CLASSIFYING or not isinstance(batch, dict):
            return batch
        if "upstream" in batch:
            return batch["upstream"].batch
        return self.from_fields(batch) if batch.keys() <= {"inputs", "labels", "dataset_index"} else batch
