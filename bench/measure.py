"""Runs a command, and measures it from outside, so that every trainer is timed by the same clock."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

LOSS = re.compile(r"\bloss: ([^\s,]+)")


@dataclass
class Mark:
    """The arrival of a line that logs a training loss."""

    seconds: float
    loss: float
    megabytes: float


@dataclass
class Run:
    seconds: float
    # Of the process or of its largest child, not of their sum. It is never below the caller's present size.
    peak_megabytes: float
    marks: list[Mark]

    def gaps(self) -> list[float]:
        """The seconds between marks. What comes before the first is the start and the warm-up."""
        return [after.seconds - before.seconds for before, after in pairwise(self.marks)]


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def follow(command: list[str], folder: Path, environment: dict[str, str] | None) -> Generator[int, None, Run]:
    """Yields the process's id at each mark. The time until it is asked for the next does not count."""
    marks = []
    tail: deque[str] = deque(maxlen=30)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets our own peak, which a child would inherit.
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        for line in process.stdout:
            tail.append(line)
            if found := LOSS.search(line):
                marks.append(Mark(time.perf_counter() - start, float(found[1]), resident_megabytes(process.pid)))
                paused = time.perf_counter()
                try:
                    yield process.pid
                except GeneratorExit:
                    signal_tree(process.pid, signal.SIGKILL)
                    raise
                start += time.perf_counter() - paused
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} ended with {process.returncode}:\n{''.join(tail)}")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024, marks)


def signal_tree(process: int, number: int) -> None:
    """Ranks and workers may be in process groups of their own."""
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(process, number)
        for thread in Path(f"/proc/{process}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                for child in (thread / "children").read_text().split():
                    signal_tree(int(child), number)


def watch_in_turns(commands: Sequence[tuple[list[str], Path, dict[str, str] | None]]) -> list[Run]:
    """One runs at a time, from one mark to the next, so a drift in the machine's speed meets them all alike."""
    runs: dict[int, Run] = {}
    stopped: dict[int, int] = {}
    with ExitStack() as stack:
        followers = [stack.enter_context(closing(follow(*command))) for command in commands]
        while len(runs) < len(commands):
            for index in sorted(set(range(len(commands))) - set(runs)):
                if index in stopped:
                    signal_tree(stopped.pop(index), signal.SIGCONT)
                try:
                    process = next(followers[index])
                except StopIteration as end:
                    runs[index] = end.value
                    continue
                if len(commands) > 1:
                    signal_tree(process, signal.SIGSTOP)
                    stopped[index] = process
    return [run for _, run in sorted(runs.items())]


def watch(command: list[str], folder: Path, environment: dict[str, str] | None = None) -> Run:
    return watch_in_turns([(command, folder, environment)])[0]


def peak_megabytes(command: list[str], folder: Path) -> float:
    """For a caller that is large itself: it goes through a small process."""
    return float(subprocess.check_output([sys.executable, Path(__file__).resolve(), *command], cwd=folder))


if __name__ == "__main__":
    print(watch(sys.argv[1:], Path.cwd()).peak_megabytes)
