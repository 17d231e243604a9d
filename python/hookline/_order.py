"""Which samples a DataLoader's samplers give this rank in each batch, and how a resume gets the same ones again."""

import zlib
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from torch.utils import data

from hookline import _C
from hookline._passes import draw_base_seed, keeping_random_state, length_of, of_all_ranks, set_epoch, wrapped_parts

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
# For any other, a checkpoint has 10 kB of generators for each epoch.
MOST_EPOCHS_KEPT = 1000
MOST_ITEMS_COMPARED = 100_000


class SamplerOrder:
    """An epoch's order is drawn at its start, from the generators that a plain loop would draw it from.

    The ranks take turns in rank 0's order, as under a DistributedSampler, unless the sampler is one already.
    """

    def __init__(self, loader: data.DataLoader[Any], splits: bool, max_iters: int | None) -> None:
        self.loader, self._splits, self._max_iters = loader, splits, max_iters
        batches: Any = loader.batch_sampler
        # Only PyTorch's own batches can be made anew of a rank's samples. Others are dealt out whole.
        self._is_rebatched = batches is None or type(batches) is data.BatchSampler
        self._source: Any = batches if not self._is_rebatched else (loader if batches is None else batches).sampler
        self._batch_size: int = getattr(batches, "batch_size", 1) if self._is_rebatched else 1
        self._drop_last = self._is_rebatched and getattr(batches, "drop_last", False)
        self._samplers = list(wrapped_parts(self._source))
        owned = (getattr(owner, "generator", None) for owner in (loader, *self._samplers))
        self._generators = [generator for generator in owned if isinstance(generator, torch.Generator)]
        self._rank, self._ranks, self._is_dealt, self._count = 0, 1, False, 0
        self._items: list[Any] = []
        self._training_items: list[Any] = []
        self._repeated_places: set[int] = set()
        # What the last epoch of training was drawn from, and whether that comes from a checkpoint.
        self._drawn: dict[str, Any] = {}
        self._is_resuming = False
        # A resume keeps it, and so stays exact without workers, which cannot persist.
        self._draws_as_persistent: bool = loader.persistent_workers
        self._warnings: set[str] = set()

    def split(self, rank: int, ranks: int) -> int:
        sizes = [getattr(sampler, name, None) for sampler in self._samplers for name in ("num_replicas", "world_size")]
        self._rank, self._ranks, self._count = rank, ranks, len(self._source)
        self._is_dealt = ranks > 1 and self._splits and ranks not in sizes
        self._first_length = len(self.loader)
        self._own_count = -(-self._count // ranks) if self._is_dealt else self._count
        return self._own_count // self._batch_size if self._drop_last else -(-self._own_count // self._batch_size)

    def draw(self, seed: int, epoch: int, first_batch: int, is_training: bool) -> None:
        if not is_training:
            self._items = self._ask_samplers(epoch)
            self._repeated_places = self._find_padding()
            return
        if self._is_resuming:
            self._repeat_epochs(until=epoch + 1 if first_batch > 0 else epoch)
        if self._drawn.get("epoch") != epoch or not self._training_items:
            earlier = self._drawn.get("earlier", [])
            if self._drawn and not self._is_stateless() and len(earlier) == epoch - 1 < MOST_EPOCHS_KEPT:
                earlier = [*earlier, {key: self._drawn[key] for key in ("random", "generators")}]
            states = {"random": _C.get_random_state(), "generators": self._generator_states()}
            is_first, self._drawn = not self._training_items, {"epoch": epoch, "earlier": earlier, **states}
            self._training_items = self._ask_samplers(epoch)
            if is_first:
                self._warn_if_split_twice()
        self._items = self._training_items

    def batch(self, number: int) -> list[Draw]:
        items, rank, ranks = self._items, self._rank, self._ranks
        places = range(number * self._batch_size, min((number + 1) * self._batch_size, self._own_count))
        if ranks == 1 and self._is_rebatched:
            return [(items[place % len(items)], place, False) for place in places]
        draws = []
        for place in places:
            position = place * ranks + rank
            item = items[(position if self._is_dealt else place) % len(items)]
            is_padding = position >= self._count if self._is_dealt else place in self._repeated_places
            if self._is_rebatched:
                draws.append((item, position, is_padding))
            else:
                draws += [(index, position << 24 | within, is_padding) for within, index in enumerate(item)]
        return draws

    def _find_padding(self) -> set[int]:
        """Where a sampler that splits the data itself has repeated a sample, to give the ranks equal parts."""
        excess = self._count * self._ranks - (length_of(self.loader.dataset) or 0)
        is_padded = self._is_rebatched and not self._is_dealt and 0 < excess < self._ranks
        if self._is_dealt or not all(of_all_ranks(is_padded, self._ranks)):
            return set()
        by_place = zip(*of_all_ranks(list(map(repr, self._items)), self._ranks), strict=False)
        first: dict[str, tuple[int, int]] = {}
        repeated = [
            (place, rank)
            for place, items in enumerate(by_place)
            for rank, item in enumerate(items)
            if first.setdefault(item, (place, rank)) != (place, rank)
        ]
        return {place for place, rank in repeated if rank == self._rank} if len(repeated) == excess else set()

    def _warn_if_split_twice(self) -> None:
        size = length_of(self.loader.dataset) or 0
        samples = self._count if self._is_rebatched else sum(map(len, self._training_items))
        if self._is_dealt and self.loader.batch_sampler is not None and 0 < samples <= -(-size // self._ranks) < size:
            self._warn(
                f"The loader's sampler gives {samples} of the dataset's {size} samples, and the ranks take turns in "
                "rank 0's. If it splits the data itself, pass use_distributed_sampler=False"
            )

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            _C.log_warning(warning)

    def _is_stateless(self) -> bool:
        return type(self._source) in STATELESS

    def _ask_samplers(self, epoch: int) -> list[Any]:
        set_epoch(self.loader, epoch)
        draw_base_seed(self.loader, epoch, self._draws_as_persistent)
        # A sampler may be all but endless, and the run ends within so many items.
        used = self._count + 1 if self._max_iters is None else self._max_iters * self._batch_size * self._ranks
        asked = islice(self._source, min(self._count + 1, max(used, MOST_ITEMS_COMPARED)))
        shared = [list(asked if self._is_rebatched else map(list, asked))]
        if self._is_dealt:
            dist.broadcast_object_list(shared)
        if not shared[0]:
            raise ValueError(f"the loader's sampler gave nothing in epoch {epoch + 1}; it must start anew in __iter__")
        if len(shared[0]) != self._count and (len(shared[0]) < used or used > self._count):
            self._warn(
                f"The loader's sampler does not give the {self._count} items of its len(), "
                "so an epoch is cut or filled up to those"
            )
        elif len(self.loader) != self._first_length:
            self._warn("The loader's length has changed, and an epoch keeps its first length and batch size")
        return shared[0]

    # Resuming.

    def state_dict(self) -> dict[str, Any]:
        if self._is_resuming or not self._drawn:
            return self._drawn
        if "checksum" not in self._drawn:
            self._drawn["checksum"] = _checksum(self._training_items)
        return self._drawn | {
            "generators_now": self._generator_states(),
            "subsets": self._checksum_subsets(),
            "persistent_workers": self._draws_as_persistent,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._drawn, self._is_resuming = state, True
        self._draws_as_persistent = state.get("persistent_workers", self._draws_as_persistent)
        self._set_generators(state["generators_now"])
        if state["subsets"] != self._checksum_subsets():
            self._warn("The loader's Subset has other samples than before the checkpoint; seed the split of the data")

    def _checksum_subsets(self) -> list[int]:
        subsets = (part for part in wrapped_parts(self.loader.dataset) if isinstance(part, data.Subset))
        return [_checksum(list(subset.indices[:MOST_ITEMS_COMPARED])) for subset in subsets]

    def _repeat_epochs(self, until: int) -> None:
        """Draws earlier orders again, which brings a sampler with a state of its own to where it was."""
        self._is_resuming = False
        saved, now = self._drawn, self._generator_states()
        first = saved["epoch"] if self._is_stateless() else 0
        with keeping_random_state():
            for epoch in range(first, min(until, saved["epoch"] + 1)):
                states = saved["earlier"][epoch] if epoch < len(saved["earlier"]) else saved
                _C.set_random_state(states["random"])
                self._set_generators(states["generators"])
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
    return zlib.crc32(repr(items[:MOST_ITEMS_COMPARED]).encode())
