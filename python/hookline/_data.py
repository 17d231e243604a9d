"""Chooses the loader for what a user has given: a DataLoader, any iterable of batches, or a config's dataset."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import data

from hookline import _C
from hookline._loader import Fetcher, MapLoader, unchanged
from hookline._order import SamplerOrder
from hookline._passes import length_of
from hookline._stream import StreamLoader
from hookline._workers import options_of
from hookline.errors import ConfigError

Loader = MapLoader | StreamLoader


@dataclass
class Batches:
    """Marks an iterable as one of batches, where a config would have a dataset."""

    source: Iterable[Any]

    def __post_init__(self) -> None:
        if not isinstance(self.source, Iterable) or isinstance(self.source, str | dict | torch.Tensor):
            raise TypeError(f"expected a DataLoader or another iterable of batches, got a {type(self.source).__name__}")


def adapt_loader(source: Iterable[Any], splits: bool, max_iters: int | None = None) -> Loader:
    if isinstance(source, list | tuple):
        source = data.DataLoader(source, batch_size=None, collate_fn=unchanged, generator=torch.Generator())  # type: ignore[arg-type]
    if (
        isinstance(source, data.DataLoader)
        and type(source).__iter__ is data.DataLoader.__iter__
        and type(source)._get_iterator is data.DataLoader._get_iterator
        and not isinstance(source.dataset, data.IterableDataset)
        and length_of(source) is not None
    ):
        fetcher = Fetcher(source.dataset, source.collate_fn, collates_lists=source.batch_sampler is not None)
        return MapLoader(fetcher, SamplerOrder(source, splits, max_iters), options_of(source))
    return StreamLoader(source, max_iters)


class DatasetAdapter:
    def __init__(self, source: Any, splits: bool, on_loader: Callable[[Loader], None]) -> None:
        self._source = Batches(source) if isinstance(source, data.DataLoader) else source
        self._splits, self._on_loader = splits, on_loader
        dataset = getattr(self._source.source, "dataset", None) if isinstance(self._source, Batches) else source
        self.size = length_of(dataset) or 0
        classes = getattr(dataset, "classes", getattr(dataset, "CLASSES", None))
        self.classes = [str(name) for name in classes] if isinstance(classes, list | tuple) else []

    def make_loader(self, **options: Any) -> Loader:
        loader = self._make(**options)
        self._on_loader(loader)
        return loader

    def _make(
        self,
        order: _C.ConfiguredOrder,
        batch_size: int,
        drop_last: bool,
        collate_fn: Callable[[Any], Any] | None,
        has_sampler: bool,
        max_iters: int | None,
        seed: int,
        **workers: Any,
    ) -> Loader:
        if isinstance(self._source, Batches):
            if has_sampler or collate_fn:
                raise ConfigError("a DataLoader brings its own sampler and collate_fn; remove the config's")
            own_size = getattr(self._source.source, "batch_size", None) or batch_size
            if own_size != batch_size:
                _C.log_warning(f"The DataLoader's batch size of {own_size} counts, and not the config's {batch_size}")
            return adapt_loader(self._source.source, self._splits, max_iters)
        if workers["num_workers"] == 0:
            workers["prefetch_factor"] = None
        if isinstance(self._source, data.IterableDataset):
            if has_sampler:
                raise ConfigError("an IterableDataset has no indices to sample; remove the sampler")
            workers["pin_memory"] = False
            loader = data.DataLoader(self._source, batch_size, drop_last=drop_last, collate_fn=collate_fn, **workers)
            return StreamLoader(loader, max_iters)
        if self.size == 0:
            raise ConfigError("the dataset is empty, or has no __len__")
        return MapLoader(Fetcher(self._source, collate_fn or data.default_collate, collates_lists=True), order, workers)
