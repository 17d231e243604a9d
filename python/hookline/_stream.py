"""A loader for batches that come one after another and cannot be asked for by number."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import data

from hookline import _C
from hookline._attributes import checksum
from hookline._batches import fields_of
from hookline._loader import Loaded
from hookline._passes import draw_base_seed, keeping_random_state, length_of, of_all_ranks, seed_of_pass, set_epoch
from hookline._workers import WorkerInit, options_of, raise_if_a_worker_died, shut_down, start_workers
from hookline.errors import ConfigError, Error

# Each worker ends on a short batch of its own, so len() may be off by as many. Below this length that matters.
LONGEST_RECOUNTED = 1000
_END = object()


def _checksum(batch: Any) -> tuple[int, ...] | None:
    return tuple(checksum(field) for field in fields_of(batch).values() if field.layout == torch.strided) or None


class StreamLoader:
    """It has generators of its own, seeded for each pass, so that a resume can read the same batches again."""

    def __init__(self, source: Iterable[Any], max_iters: int | None) -> None:
        self._given, self._source, self._max_iters = source, source, max_iters
        if type(source) is data.DataLoader and isinstance(source.dataset, data.IterableDataset):
            # Workers that persist would not be seeded anew.
            own: dict[str, Any] = {
                "worker_init_fn": WorkerInit(source.dataset, source.worker_init_fn),
                "persistent_workers": False,
            }
            self._source = data.DataLoader(
                source.dataset,
                source.batch_size,
                collate_fn=source.collate_fn,
                drop_last=source.drop_last,
                **options_of(source) | own,
            )
        self._length = length_of(self._source)
        self._size: int | None = None
        self._is_rereadable = not isinstance(source, Iterator)
        self._has_end = self._is_rereadable and (self._length is not None or max_iters is None)
        self._left = 0
        self._has_warned = False
        self._ranks = 1
        self._seed, self._epoch, self._is_training = 0, 0, False
        self._iterator: Iterator[Any] = iter(())
        self._random_state: dict[str, Any] = {}
        self._last: Any = _END
        self._has_trained = False
        self._compares_ranks = False

    def split(self, rank: int, ranks: int) -> int:
        if self._size is None:
            self._ranks = ranks
            self._size = max(of_all_ranks(self._own_size(), ranks))
        return self._size

    def _own_size(self) -> int:
        length = length_of(self._source)
        if length is not None and (getattr(self._source, "num_workers", 0) < 2 or length > LONGEST_RECOUNTED):
            return length
        if length is None and self._max_iters is not None:
            return self._max_iters
        if not self._is_rereadable:
            raise ConfigError("an iterator can be read once, and has no length; give max_iters, or a DataLoader")
        _C.log_info("Reading the loader once to count its batches. If it has no end, give max_iters")
        self._open()
        return sum(1 for _ in iter(self._read_or_end, True))

    def _read_or_end(self) -> bool:
        return self._read() is _END

    def start(self, seed: int, epoch: int, first_batch: int, is_training: bool) -> None:
        self._seed, self._epoch, self._is_training = seed_of_pass(seed, is_training), epoch, is_training
        self._left = self._size or 0
        if is_training and not self._has_trained:
            self._has_trained, self._compares_ranks = True, self._ranks > 1
            if epoch and not first_batch and self._is_rereadable:
                _C.log_warning(
                    "The loader is a stream, and a checkpoint holds no state of its own. This resume is not exact if "
                    "it keeps one from epoch to epoch, such as a count or a generator"
                )
            elif first_batch or epoch:
                _C.log_warning(
                    f"The loader is a stream that cannot seek, so {first_batch} batches are read again and dropped. "
                    "This resume is not exact, unless the stream gives the same batches each time"
                )
        if first_batch == 0:
            draw_base_seed(self._given, epoch, getattr(self._given, "persistent_workers", False))
        self._open()
        if length_of(self._source) != self._length:
            self._warn_of_length(f"has {length_of(self._source)} batches now")
        for _ in range(first_batch):
            self.next()

    def _warn_of_length(self, finding: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            _C.log_warning(f"The loader {finding}, and each pass is cut or filled up to its first {self._size}")

    def _open(self) -> None:
        self.stop()
        self._last = _END
        with keeping_random_state():
            _C.seed_sample(self._seed, self._epoch, 0)
            set_epoch(self._source, self._epoch)
            self._iterator = start_workers(self._source)
            self._random_state = _C.get_random_state()

    def _read(self) -> Any:
        raise_if_a_worker_died()
        with keeping_random_state():
            _C.set_random_state(self._random_state)
            batch = next(self._iterator, _END)
            self._random_state = _C.get_random_state()
        return batch

    def next(self) -> Loaded:
        batch = self._read()
        if batch is _END and self._last is not _END:
            if not self._is_training:
                return self._last, None, True
            self._epoch += 1
            self._open()
            batch = self._read()
        if batch is _END:
            raise Error(
                "the loader has no batches left; give it a dataset that starts anew in __iter__, or a shorter run"
            )
        if self._compares_ranks:
            self._compares_ranks = False
            self._warn_of_duplicates(batch)
        self._last = batch
        self._left -= 1
        if self._left == 0 and self._has_end and self._read() is not _END:
            self._warn_of_length("has more batches")
        return batch, None, False

    def _warn_of_duplicates(self, batch: Any) -> None:
        checksums = of_all_ranks(_checksum(batch), self._ranks)
        if checksums[0] is not None and len(set(checksums)) == 1:
            _C.log_warning(
                "Every rank has the same first batch; a stream, or a sampler without a len(), must take its own part "
                "of the data, by torch.distributed.get_rank()"
            )

    def stop(self) -> None:
        iterator, self._iterator = self._iterator, iter(())
        if not getattr(self._source, "persistent_workers", False):
            shut_down(iterator)

    close = stop
