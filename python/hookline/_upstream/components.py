"""Upstream's models, loaders and optimizers, as the engine's adapters take them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from hookline import _C
from hookline._data import Loader, adapt_loader
from hookline._loader import Loaded, MapLoader
from hookline._module import ModuleAdapter, Sorted
from hookline._optimizer import OptimizerAdapter
from hookline._order import Draw
from hookline._passes import draw_base_seed, keeping_random_state, length_of
from hookline._upstream.checks import options_of
from hookline._upstream.data_state import DataState
from hookline._upstream.units import Unit, Values

if TYPE_CHECKING:
    from hookline._upstream.generation import Generation


class HostedModel(ModuleAdapter):
    def __init__(self, generation: Generation, module: nn.Module) -> None:
        super().__init__(module, generation.runner, None, generation.cleanup)
        self._generation = generation
        self.log_vars: Values = {}
        self.results: Any = None

    def _step(self, step: Callable[[nn.Module, Any], Any], batch: Any) -> Any:
        with self._generation.in_upstream():
            return self._run(step, self._generation.view.data_batch_for(batch), True)

    def losses(self, batch: Any, is_from_python: bool) -> Sorted:
        if torch.is_grad_enabled():
            self._last_iter = self._runner.iter
        total, self.log_vars = self._step(self._generation.train_step, batch)
        logged = {name: torch.as_tensor(value).detach() for name, value in self.log_vars.items()}
        return logged, {}, None, total

    def predictions(self, batch: Any, is_from_python: bool) -> Any:
        self.results = self._step(self._generation.test_step, batch)
        return self._generation.to_scores(self.results) if self._generation.needs_scores() else {}


class ConstructedOptimizer(OptimizerAdapter):
    """With a hosted model, upstream's constructor builds it. The options are needed before there is one."""

    def __init__(self, generation: Generation, unit: Unit) -> None:
        options = dict(generation.config_of(unit.config))
        factory = generation.find("optimizer", options.pop("type", ""), options.pop("_scope_", None)) or torch.optim.SGD
        known = options_of(factory)
        own = {key: value for key, value in options.items() if (known is None or key in known)}
        super().__init__(functools.partial(factory, **own), generation.cleanup)
        self._generation = generation

    def grouped_tensors(self) -> list[list[Tensor]]:
        if self._build and self._generation.model:
            self._build, self._optimizer = None, self._generation.build_optimizer(self._generation.model.module)
        return super().grouped_tensors()


class _Opaque:
    """The engine does not look into it."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch


@dataclass
class _CollateForBoth:
    collate: Callable[[Any], Any]
    to_fields: Callable[[Any], dict[str, Tensor]]

    def __call__(self, samples: Any) -> Values:
        batch = self.collate(samples)
        return {**self.to_fields(batch), "upstream": _Opaque(batch)}


class EndlessOrder:
    """For a sampler that never ends. The engine's epochs are stretches of it, each as long as it claims to be."""

    def __init__(self, loader: DataLoader[Any], max_iters: int) -> None:
        self._loader, self._max_iters = loader, max_iters
        self._source: Iterator[list[Any]] = iter(loader.batch_sampler or ())
        self._batches: list[list[Any]] = []
        self._epoch, self._rank, self._ranks = -1, 0, 1

    def split(self, rank: int, ranks: int) -> int:
        self._rank, self._ranks = rank, ranks
        return len(self._loader)

    def draw(self, seed: int, epoch: int, first_batch: int, is_training: bool) -> None:
        if self._epoch < 0 and epoch == first_batch == 0:
            draw_base_seed(self._loader, 0, self._loader.persistent_workers)
        length = len(self._loader)
        while self._epoch < epoch:
            self._epoch += 1
            with keeping_random_state():  # So that a resume draws the same, whichever generator it uses.
                _C.seed_sample(seed, self._epoch, 2**62 + self._rank)
                self._batches = list(islice(self._source, max(min(length, self._max_iters - self._epoch * length), 1)))

    def batch(self, number: int) -> list[Draw]:
        position = number * self._ranks + self._rank
        indices = self._batches[number % len(self._batches)]  # Workers read ahead of the run's end.
        return [(index, position << 24 | within, False) for within, index in enumerate(indices)]


def _is_endless(loader: DataLoader[Any]) -> bool:
    batches: Any = loader.batch_sampler
    sampler = getattr(batches, "sampler", batches)
    length = length_of(sampler)
    with keeping_random_state():
        return length is not None and next(islice(sampler, 2 * length, None), None) is not None


@dataclass
class ValPass:
    unit: Unit
    dataset: Any
    # Those of the current batch.
    indices: list[int] = field(default_factory=list)


class ValLoader:
    """Tells the model's step and the metric which samples a batch has."""

    def __init__(self, loader: Loader, generation: Generation, own: ValPass) -> None:
        self._loader, self._generation, self._pass = loader, generation, own
        self.split, self.stop, self.close = loader.split, loader.stop, loader.close
        self._number = 0

    def start(self, seed: int, epoch: int, first_batch: int, is_training: bool) -> None:
        self._generation.val_pass, self._number, self._pass.indices = self._pass, first_batch, []
        self._loader.start(seed, epoch, first_batch, is_training)

    def next(self) -> Loaded:
        batch, samples, is_padding = self._loader.next()
        if isinstance(self._loader, MapLoader):
            draws = self._loader.order.batch(self._number)
            self._pass.indices = [index for index, _, is_repeated in draws if is_padding or not is_repeated]
        else:
            first = self._pass.indices[-1] + 1 if self._pass.indices else 0
            self._pass.indices = list(range(first, first + (samples or 1)))
        self._number += 1
        return batch, samples, is_padding


class HostedDataset:
    def __init__(self, generation: Generation, unit: Unit, is_val_phase: bool) -> None:
        self._generation, self._unit = generation, unit
        self._is_val_phase = is_val_phase and not unit.is_for_training
        self._dataset = generation.build_dataset(unit, self._is_val_phase)
        self.size = length_of(self._dataset) or 0
        if length_of(self._dataset) == 0:
            raise ValueError("the dataset is empty; check its paths, and that its classes are those of the annotations")
        classes = getattr(self._dataset, "metainfo", {}).get("classes", getattr(self._dataset, "CLASSES", None))
        self.classes = [str(name) for name in classes] if isinstance(classes, list | tuple) else []

    def _build_loader(self, seed: int) -> DataLoader[Any]:
        return self._generation.build_loader(self._unit, self._dataset, seed, self._is_val_phase)

    def make_loader(self, seed: int, max_iters: int | None, **_others: Any) -> Loader | ValLoader:
        generation = self._generation
        with keeping_random_state():
            is_endless = max_iters is not None and _is_endless(self._build_loader(seed))
        source = self._build_loader(seed)
        generation.loaders.setdefault("val_phase" if self._is_val_phase else self._unit.name, source)
        if generation.has_builtin_consumer:
            source.collate_fn = _CollateForBoth(source.collate_fn, type(generation).to_fields)
        if generation.base == "mmengine" or not (self._unit.is_for_training or self._is_val_phase):
            source.generator = torch.Generator()  # The Bookkeeper draws from the global one when upstream would.
        loader = adapt_loader(source, False, max_iters)
        if is_endless and max_iters and isinstance(loader, MapLoader):
            loader.set_order(EndlessOrder(source, max_iters))
        generation.host.add_loader(loader)
        if self._unit.is_for_training:
            generation.train_loader, generation.is_endless = loader, is_endless
            generation.data_state = DataState(self._dataset)
            return loader
        return ValLoader(loader, generation, ValPass(self._unit, self._dataset))
