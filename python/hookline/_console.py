"""The log and the progress bar on `sys.stdout`, which a notebook or a test may have replaced."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hookline import _C

NOTEBOOK_WIDTH = 100


class Console:
    def __init__(self) -> None:
        self.is_notebook = type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))
        is_terminal = sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self.width = NOTEBOOK_WIDTH if self.is_notebook else shutil.get_terminal_size().columns if is_terminal else 0
        self._status = ""
        self._lock = threading.RLock()

    def write(self, line: str, is_error: bool) -> None:
        with self._lock:
            self._erase_status()
            print(line, end="", file=sys.stderr if is_error else sys.stdout, flush=True)
            print(self._status, end="", flush=True)

    def set_status(self, text: str) -> None:
        with self._lock:
            if self.is_notebook and self._status and not text:
                print(flush=True)  # A cell keeps the finished bar.
            else:
                print(f"\r{text.ljust(len(self._status))}", end="" if text else "\r", flush=True)
            self._status = text

    def _erase_status(self) -> None:
        if self._status:  # With spaces, as a notebook knows no escape code for it.
            print(f"\r{' ' * len(self._status)}\r", end="", flush=True)


@contextmanager
def logging_to_python() -> Iterator[None]:
    _C.set_console(Console())
    try:
        yield
    finally:
        _C.set_console(None)
