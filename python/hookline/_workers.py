"""Worker processes, which are PyTorch's own."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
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
_READ_BATCH = data.dataloader._BaseDataLoaderIter.__next__.__code__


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


@dataclass
class DeferringHandler:
    """PyTorch's SIGCHLD handler raises a worker's death in whatever Python runs just then, which would leave an
    optimizer's step or a checkpoint half done. This one keeps the error until a loader is read."""

    of_pytorch: Callable[[int, FrameType | None], Any]
    error: RuntimeError | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.of_pytorch(number, frame)
        except RuntimeError as error:
            if any(caller.f_code is _READ_BATCH for caller, _ in traceback.walk_stack(frame)):
                raise
            self.error = self.error or error.with_traceback(None)


def start_workers(loader: Iterable[Any]) -> Iterator[Any]:
    """iter(), for a loader that may have some."""
    iterator = iter(loader)
    handler = signal.getsignal(signal.SIGCHLD)
    is_pytorchs = getattr(handler, "__globals__", None) is vars(signal_handling)
    if is_pytorchs and callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGCHLD, DeferringHandler(handler))
    return iterator


def raise_if_a_worker_died() -> None:
    handler = signal.getsignal(signal.SIGCHLD)
    if isinstance(handler, DeferringHandler) and (error := handler.error):
        handler.error = None
        raise error


@contextmanager
def keeping_sigchld_handler() -> Iterator[None]:
    """PyTorch's first worker installs one for good."""
    handler, was_set = signal.getsignal(signal.SIGCHLD), signal_handling._SIGCHLD_handler_set
    try:
        yield
    finally:
        now = signal.getsignal(signal.SIGCHLD)
        if now is not handler and (
            isinstance(now, DeferringHandler) or signal_handling._SIGCHLD_handler_set != was_set
        ):
            signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
            signal_handling._SIGCHLD_handler_set = was_set
