"""What every kind of loader needs for a pass over its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch.utils import data

from hookline import _C


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except TypeError:
        return None


@contextmanager
def keeping_random_state() -> Iterator[None]:
    state = _C.get_random_state()
    try:
        yield
    finally:
        _C.set_random_state(state)


def wrapped_parts(outermost: Any, depth: int = 4) -> Iterator[Any]:
    """It, and the samplers and datasets that it holds."""
    yield outermost
    members = getattr(outermost, "__dict__", {}) if depth > 0 else {}
    concatenated = outermost.datasets if isinstance(outermost, data.ConcatDataset) else ()
    for name, member in (*members.items(), *(("dataset", each) for each in concatenated)):
        if name in ("batch_sampler", "sampler", "dataset") or isinstance(member, data.Sampler):
            yield from wrapped_parts(member, depth - 1)


def set_epoch(loader: Any, epoch: int) -> None:
    # A wrapper comes last, as it may pass on another number.
    for part in reversed({id(part): part for part in wrapped_parts(loader)}.values()):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)


def of_all_ranks(value: Any, ranks: int) -> list[Any]:
    values = [value] * ranks
    if ranks > 1:
        dist.all_gather_object(values, value)
    return values


def draw_base_seed(loader: Any, epoch: int, has_persistent_workers: bool) -> None:
    """PyTorch's iterator draws one for its workers. We need none, but the generator must move as in a plain loop."""
    if isinstance(loader, data.DataLoader) and (epoch == 0 or not has_persistent_workers):
        torch.empty((), dtype=torch.int64).random_(generator=loader.generator)


def seed_of_pass(seed: int, is_training: bool) -> int:
    """Or else a training and a validation set that draw their samples would be the same."""
    return seed if is_training else seed ^ 2**62
