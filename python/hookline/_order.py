"""Which samples a DataLoader's samplers give this rank in each batch, and how a resume gets the same ones again."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from torch.utils import data

from hookline import _C

# An index into the dataset, the number that seeds the sample, and whether it is only there to even out the ranks.
Draw = tuple[Any, int, bool]

# These keep nothing from one epoch to the next, but for their `generator`.
STATELESS = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
)


@contextmanager
def keeping_random_state() -> Iterator[None]:
    state = _C.get_random_state()
    try:
        yield
    finally:
        _C.set_random_state(state)


def set_epoch(loader: Any, epoch: int) -> None:
    batch_sampler = getattr(loader, "batch_sampler", None)
    parts = [
        loader,
        batch_sampler,
        *(getattr(owner, name, None) for owner in (loader, batch_sampler) for name in ("sampler", "dataset")),
    ]
    for part in {id(part): part for part in parts}.values():
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)


def draw_base_seed(loader: Any, epoch: int) -> None:
    """PyTorch's iterator draws one for its workers. We need none, but the generator must move as in a plain loop."""
    if isinstance(loader, data.DataLoader) and (epoch == 0 or not loader.persistent_workers):
        torch.empty((), dtype=torch.int64).random_(generator=loader.generator)


class SamplerOrder:
    """An epoch's order is drawn at its start, from the generators that a plain loop would draw it from.

    The ranks take turns in rank 0's order, as under a DistributedSampler, unless the sampler is one already.
    """

    def __init__(self, loader: data.DataLoader[Any], splits: bool) -> None:
        self._loader, self._splits = loader, splits
        batches: Any = loader.batch_sampler
        # Only PyTorch's own batches can be made anew of a rank's samples. Others are dealt out whole.
        self._is_rebatched = batches is None or type(batches) is data.BatchSampler
        self._source: Any = batches if not self._is_rebatched else (loader if batches is None else batches).sampler
        self._batch_size: int = getattr(batches, "batch_size", 1) if self._is_rebatched else 1
        self._drop_last = self._is_rebatched and getattr(batches, "drop_last", False)
        self._samplers = [self._source, getattr(self._source, "sampler", None)]
        owned = (getattr(owner, "generator", None) for owner in (loader, *self._samplers))
        self._generators = [generator for generator in owned if isinstance(generator, torch.Generator)]
        self._rank, self._ranks, self._is_dealt, self._count = 0, 1, False, 0
        self._items: list[Any] = []
        self._training_items: list[Any] = []
        # What the last epoch of training was drawn from, and whether that comes from a checkpoint.
        self._drawn: dict[str, Any] = {}
        self._is_resuming = False
        self._has_warned = False

    def split(self, rank: int, ranks: int) -> int:
        sizes = [getattr(sampler, name, None) for sampler in self._samplers for name in ("num_replicas", "world_size")]
        self._rank, self._ranks, self._count = rank, ranks, len(self._source)
        self._is_dealt = ranks > 1 and self._splits and ranks not in sizes
        self._own_count = -(-self._count // ranks) if self._is_dealt else self._count
        return self._own_count // self._batch_size if self._drop_last else -(-self._own_count // self._batch_size)

    def draw(self, seed: int, epoch: int, first_batch: int, is_training: bool) -> None:
        if not is_training:
            self._items = self._ask_samplers(epoch)
            return
        if self._is_resuming:
            self._repeat_epochs(until=epoch + 1 if first_batch > 0 else epoch)
        if self._drawn.get("epoch") != epoch or not self._training_items:
            self._drawn = {"epoch": epoch, "random": _C.get_random_state(), "generators": self._generator_states()}
            self._training_items = self._ask_samplers(epoch)
        self._items = self._training_items

    def batch(self, number: int) -> list[Draw]:
        items, rank, ranks = self._items, self._rank, self._ranks
        places = range(number * self._batch_size, min((number + 1) * self._batch_size, self._own_count))
        if ranks == 1 and self._is_rebatched:
            return [(items[place % len(items)], place, False) for place in places]
        real = self._count if self._is_dealt else self._count * ranks
        if isinstance(self._source, data.DistributedSampler):
            real = len(self._loader.dataset)  # type: ignore[arg-type]
        draws = []
        for place in places:
            position = place * ranks + rank
            item = items[(position if self._is_dealt else place) % len(items)]
            if self._is_rebatched:
                draws.append((item, position, position >= real))
            else:
                draws += [(index, position << 24 | within, position >= real) for within, index in enumerate(item)]
        return draws

    def _ask_samplers(self, epoch: int) -> list[Any]:
        set_epoch(self._loader, epoch)
        draw_base_seed(self._loader, epoch)
        asked = islice(self._source, self._count + 1)
        shared = [list(asked if self._is_rebatched else map(list, asked))]
        if self._is_dealt:
            dist.broadcast_object_list(shared)
        if not shared[0]:
            raise ValueError(f"the loader's sampler gave nothing in epoch {epoch + 1}; it must start anew in __iter__")
        if len(shared[0]) != self._count and not self._has_warned:
            self._has_warned = True
            _C.log_warning(
                f"The loader's sampler does not give the {self._count} items of its len(), "
                "so an epoch is cut or filled up to those"
            )
        return shared[0]

    # Resuming.

    def state_dict(self) -> dict[str, Any]:
        if self._is_resuming or not self._drawn:
            return self._drawn
        if "checksum" not in self._drawn:
            self._drawn["checksum"] = _checksum(self._training_items)
        return self._drawn | {"generators_now": self._generator_states()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._drawn, self._is_resuming = state, True
        self._set_generators(state["generators_now"])

    def _repeat_epochs(self, until: int) -> None:
        """Draws earlier orders again, which brings a sampler with a state of its own to where it was."""
        self._is_resuming = False
        saved, now = self._drawn, self._generator_states()
        first = saved["epoch"] if type(self._source) in STATELESS else 0
        with keeping_random_state():
            for epoch in range(first, min(until, saved["epoch"] + 1)):
                _C.set_random_state(saved["random"])
                self._set_generators(saved["generators"])
                items = self._ask_samplers(epoch)
                if epoch == saved["epoch"]:
                    self._training_items = items
        # If the saved epoch is to be drawn anew, it failed before its first batch.
        self._set_generators(now if until > saved["epoch"] else saved["generators"])
        if self._training_items and _checksum(self._training_items) != saved["checksum"]:
            _C.log_warning(
                "The loader's sampler gives another order than before the checkpoint, so this resume is not exact; "
                "seed it, and keep the data and the ranks as they were"
            )

    def _generator_states(self) -> list[torch.Tensor]:
        return [generator.get_state() for generator in self._generators]

    def _set_generators(self, states: list[torch.Tensor]) -> None:
        for generator, state in zip(self._generators, states, strict=False):
            generator.set_state(state)


def _checksum(items: list[Any]) -> int:
    return zlib.crc32(repr(items).encode())
