"""Worker processes, which are PyTorch's own."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch.utils import data
from torch.utils.data._utils import signal_handling

from hookline import _C

OPTIONS = (
    "num_workers",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory",
    "timeout",
    "multiprocessing_context",
    "worker_init_fn",
)


def options_of(loader: data.DataLoader[Any]) -> dict[str, Any]:
    return {name: getattr(loader, name) for name in OPTIONS}


@dataclass
class WorkerInit:
    dataset: Any
    of_user: Callable[[int], None] | None
    trainer: int = field(default_factory=os.getpid)

    def __call__(self, worker: int) -> None:
        _C.prepare_worker(self.trainer)
        # The worker reads through a wrapper, and user code expects its own dataset here.
        object.__setattr__(data.get_worker_info(), "dataset", self.dataset)
        if self.of_user:
            self.of_user(worker)


def shut_down(iterator: object) -> None:
    """Dropping it would not do, while an exception's traceback holds it."""
    getattr(iterator, "_shutdown_workers", lambda: None)()


@contextmanager
def keeping_sigchld_handler() -> Iterator[None]:
    """PyTorch's first worker installs one for good."""
    handler, was_set = signal.getsignal(signal.SIGCHLD), signal_handling._SIGCHLD_handler_set
    try:
        yield
    finally:
        if signal_handling._SIGCHLD_handler_set and not was_set:
            signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
            signal_handling._SIGCHLD_handler_set = False
