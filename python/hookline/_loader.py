"""A loader for a map-style dataset. Each sample's randomness follows from the seed, the epoch and its position, so a
resume can seek, and the result is the same for any number of workers and ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from types import ModuleType
from typing import Any, Protocol

import torch
from torch.utils import data
from torch.utils.data._utils.pin_memory import pin_memory

from hookline import _C
from hookline._order import Draw, SamplerOrder
from hookline._passes import seed_of_pass
from hookline._values import GENERATORS
from hookline._workers import WorkerInit, raise_if_a_worker_died, shut_down, start_workers

# A batch, its number of samples if that is known, and whether it is all padding.
Loaded = tuple[Any, int | None, bool]
# The seed, the epoch, and the samples of one batch.
Task = tuple[int, int, list[Draw]]


class Order(Protocol):
    """Which samples each of this rank's batches has."""

    def split(self, rank: int, ranks: int, /) -> int: ...
    def draw(self, seed: int, epoch: int, first_batch: int, is_training: bool, /) -> None: ...
    def batch(self, number: int, /) -> list[Draw]: ...


@dataclass
class Fetcher(data.Dataset[Loaded]):
    dataset: Any
    collate_fn: Callable[[Any], Any]
    # Without it, the dataset's items are whole batches.
    collates_lists: bool

    def __post_init__(self) -> None:
        inner = self.dataset
        while isinstance(inner, data.Subset):
            inner = inner.dataset
        self._fetches_batches = self.collates_lists and bool(getattr(inner, "__getitems__", None))

    def __getitem__(self, task: Task) -> Loaded:
        seed, epoch, draws = task
        if self._fetches_batches:
            _C.seed_sample(seed, epoch, draws[0][1])
            samples = self.dataset.__getitems__([index for index, _, _ in draws])
        else:
            samples = []
            for index, position, _ in draws:
                _C.seed_sample(seed, epoch, position)
                samples.append(self.dataset[index])
        batch = self.collate_fn(samples if self.collates_lists else samples[0])
        return batch, len(draws) if self.collates_lists else None, draws[0][2]


class Tasks:
    """What is left of the current pass."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.seed, self.epoch, self.numbers, self.keeps_padding = 0, 0, range(0), True

    def __iter__(self) -> Iterator[Task]:
        for number in self.numbers:
            draws = self.order.batch(number)
            if not self.keeps_padding:
                draws = [draw for draw in draws if not draw[2]] or draws
            yield self.seed, self.epoch, draws


def unchanged(batch: Any) -> Any:
    return batch


def find_own_generator(owner: Any, path: str, depth: int = 6) -> str | None:
    """Where a dataset or one of its transforms keeps a generator of its own, which we neither seed nor save."""
    if isinstance(owner, GENERATORS):
        return path
    if isinstance(owner, list | tuple):
        members = [(f"[{index}]", item) for index, item in enumerate(owner[:32])]
    else:
        attributes = {} if isinstance(owner, type | ModuleType) else getattr(owner, "__dict__", {})
        members = [(f".{name}", item) for name, item in islice(attributes.items(), 64)]
    found = (find_own_generator(member, path + name, depth - 1) for name, member in members if depth > 0)
    return next(filter(None, found), None)


class MapLoader:
    def __init__(self, fetcher: Fetcher, order: Order, options: dict[str, Any]) -> None:
        self.order = order
        self._fetcher, self._tasks = fetcher, Tasks(order)
        self._pins = options["pin_memory"] and torch.accelerator.is_available()
        self._size = 0
        self._has_trained = False
        self._iterator: Iterator[Any] = iter(())
        self._generator = torch.Generator()
        self._workers: data.DataLoader[Any] | None = None
        if options["num_workers"] > 0:
            own: dict[str, Any] = {
                "worker_init_fn": WorkerInit(fetcher.dataset, options.get("worker_init_fn")),
                "pin_memory": self._pins,
            }
            self._workers = data.DataLoader(
                fetcher,
                batch_size=None,
                sampler=self._tasks,
                collate_fn=unchanged,
                generator=self._generator,
                **options | own,
            )

    def set_order(self, order: Order) -> None:
        self.order = self._tasks.order = order

    def restart_workers(self) -> None:
        """Persistent ones have the dataset as it was when they began."""
        self.close()
        if self._workers is not None:
            self._workers._iterator = None

    def split(self, rank: int, ranks: int) -> int:
        self._size = self.order.split(rank, ranks)
        return self._size

    def start(self, seed: int, epoch: int, first_batch: int, is_training: bool) -> None:
        self.stop()
        if is_training and not self._has_trained:
            self._has_trained = True
            if (epoch or first_batch) and (path := find_own_generator(self._fetcher.dataset, "dataset")):
                _C.log_warning(
                    f"{path} is a generator that a checkpoint does not hold, so this resume is not exact if the "
                    "dataset draws from it; use the global ones of random, NumPy or torch"
                )
        self.order.draw(seed, epoch, first_batch, is_training)
        tasks = self._tasks
        tasks.seed, tasks.epoch = seed_of_pass(seed, is_training), epoch
        tasks.numbers, tasks.keeps_padding = range(first_batch, self._size), is_training
        if isinstance(self.order, SamplerOrder):  # A hook may have replaced it.
            self._fetcher.collate_fn = self.order.loader.collate_fn
        self._generator.manual_seed(hash((tasks.seed, epoch)))
        self._iterator = iter(tasks) if self._workers is None else start_workers(self._workers)

    def next(self) -> Loaded:
        if self._workers is not None:
            raise_if_a_worker_died()
            batch, samples, is_padding = next(self._iterator)
        else:
            state = _C.get_random_state()
            try:
                batch, samples, is_padding = self._fetcher[next(self._iterator)]
            finally:
                _C.set_random_state(state)
            batch = pin_memory(batch) if self._pins else batch
        return batch, samples, is_padding and not self._tasks.keeps_padding

    def stop(self) -> None:
        if self._workers is None or not self._workers.persistent_workers:
            self.close()

    def close(self) -> None:
        iterator, self._iterator = self._iterator, iter(())
        shut_down(iterator)
