"""Every way that a run ends, and what it leaves of the process."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import weakref
from pathlib import Path

import nbclient
import nbformat
import pytest
import torch
from support import (
    SGD,
    Net,
    Points,
    assert_close,
    make_runner,
    plain_loop,
    points,
    python_environment,
    run_python,
    seeded,
    trained,
)
from torch.utils.data import DataLoader, default_collate

import hookline
from hookline import _C


class MyError(Exception):
    pass


class Saboteur:
    """A run with a Python part in every place, of which one calls `act` once the second epoch is under way."""

    def __init__(self, place=None, act=None, workers=0):
        self.place, self.act, self.workers = place, act, workers
        self.is_armed = multiprocessing.Value("b", False)

    def reach(self, place):
        if place == self.place and self.is_armed.value:
            self.is_armed.value = False
            self.act()

    def run(self, **keywords):
        reach = self.reach

        class Data(Points):
            def __getitem__(self, index):
                reach("dataset")
                return super().__getitem__(index)

        class Sampler(torch.utils.data.RandomSampler):
            def __iter__(self):
                reach("sampler")
                return super().__iter__()

        class Optimizer(torch.optim.SGD):
            def step(self):
                reach("optimizer")
                super().step()

            def state_dict(self):
                reach("state_dict")
                return super().state_dict()

        class Metric(hookline.Metric):
            def process(self, batch, predictions):
                reach("process")

            def compute_metrics(self, results):
                reach("compute_metrics")
                return {"score": 1}

        class Logger(hookline.LoggerHook):
            def log(self, runner, record):
                reach("logger")

        def collate(samples):
            reach("collate_fn")
            return default_collate(samples)

        def arm(runner):
            self.is_armed.value |= runner.iter == 9

        self.model = seeded(Net, 0.2)
        self.model.head.register_forward_hook(lambda *_: reach("forward"))
        self.model.head.weight.register_hook(lambda _: reach("backward"))
        keywords |= {"optimizer": {"type": Optimizer, **SGD}, "log_config": {"interval": 1, "hooks": [Logger()]}}
        runner = make_runner(
            self.model, max_epochs=3, metrics=Metric(), **{"checkpoint_config": {"interval": 3}} | keywords
        )
        runner.on("before_train_iter", arm)
        for event in _C.EVENTS:
            runner.on(event, lambda _, event=event: reach(event))
        data = Data(noise=0.1)
        runner.run(DataLoader(data, 4, sampler=Sampler(data), collate_fn=collate, num_workers=self.workers), points(4))
        return self.model


def fail():
    raise MyError("mine")


PARTS = ["dataset", "sampler", "collate_fn", "forward", "backward", "optimizer", "process", "compute_metrics", "logger"]
EVENTS = [event for event in _C.EVENTS if event not in ("before_run", "after_load_checkpoint", "on_exception")]


@pytest.mark.parametrize("place", PARTS + EVENTS)
def test_an_exception_arrives_as_itself_after_the_weights_are_saved(place):
    broken = Saboteur(place, fail)
    with pytest.raises(MyError, match="mine") as caught:
        broken.run()
    assert [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)][-2:] == ["reach", "fail"]
    assert_close(max(Path("w").glob("*.pth"), key=os.path.getmtime), broken.model, 0)
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


@pytest.mark.parametrize("place", ["dataset", "collate_fn", "forward"])
def test_a_failure_leaves_no_worker(place):
    with pytest.raises(MyError, match="mine"):
        Saboteur(place, fail, workers=2).run()
    assert not multiprocessing.active_children()
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


def test_a_killed_worker_ends_the_run_after_saving():
    # If it dies while it hands over an earlier batch, PyTorch raises what the broken connection gives.
    with pytest.raises((RuntimeError, ConnectionError, EOFError)) as raised:
        Saboteur("dataset", lambda: os.kill(os.getpid(), signal.SIGKILL), workers=2).run()
    assert raised.type is not RuntimeError or "worker" in str(raised.value)
    assert not multiprocessing.active_children()
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


@pytest.mark.parametrize("place", ["backward", "optimizer", "state_dict", "after_optimizer_step", "logger"])
def test_a_workers_death_interrupts_no_step_and_no_save(place):
    done = []

    def kill_a_worker():
        worker = multiprocessing.active_children()[0].pid
        os.kill(worker, signal.SIGKILL)
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
        signal.raise_signal(signal.SIGCHLD)  # Another thread may have the real one, and be late with it.
        done.append(place)

    with pytest.raises(RuntimeError, match=r"worker .* is killed by signal"):
        Saboteur(place, kill_a_worker, workers=2).run(checkpoint_config={"interval": 10, "by_epoch": False})
    assert done == [place]
    assert not multiprocessing.active_children()
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


@pytest.mark.parametrize(
    "error", [SystemExit(3), KeyboardInterrupt(), StopIteration(), MemoryError(), OSError("\udcff")]
)
def test_unusual_exceptions_too(error):
    def act():
        raise error

    with pytest.raises(type(error)) as caught:
        Saboteur("forward", act).run()
    assert caught.value is error and Path("w/latest.pth").exists()


def test_a_hook_sees_the_exception():
    seen = []
    runner = make_runner(Net())
    runner.on("after_train_iter", lambda _: fail())
    runner.on("on_exception", lambda runner: seen.append(runner.error))
    with pytest.raises(MyError) as caught:
        runner.run(points())
    assert seen == [caught.value] and "after_train_iter" in caught.value.__notes__[0]


@pytest.mark.parametrize(("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
@pytest.mark.parametrize("place", ["dataset", "forward", "backward", "process", "before_save_checkpoint"])
def test_a_signal_saves_and_raises(place, number, error):
    with pytest.raises(error):
        Saboteur(place, lambda: os.kill(os.getpid(), number)).run()
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


def test_ctrl_c_in_a_terminal_reaches_the_workers_too():
    def interrupt_all():
        for pid in os.getpid(), *(child.pid for child in multiprocessing.active_children()):
            os.kill(pid, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        Saboteur("forward", interrupt_all, workers=2).run()
    assert not multiprocessing.active_children()
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


def test_a_second_ctrl_c_breaks_into_code_that_hangs():
    def hang():
        for pause in 0.05, 600:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(pause)

    with pytest.raises(KeyboardInterrupt):
        Saboteur("forward", hang).run()
    assert_close(Saboteur().run(resume=True), Saboteur().run(work_dir="straight"), 0)


def state_of_process():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "signals": [status[key] for key in ("SigBlk", "SigIgn", "SigCgt")],
        "threads": (torch.get_num_threads(), torch.get_num_interop_threads()),
        "modes": (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")),
        "algorithms": (torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark),
        "environment": dict(os.environ),
        "path": list(sys.path),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


@pytest.mark.parametrize("place", [None, "forward"])
def test_the_process_is_left_as_it_was(place):
    gc.collect()
    before = state_of_process()
    with pytest.raises(MyError) if place else contextlib.nullcontext():
        Saboteur(place, fail).run(amp=True, deterministic=True, cudnn_benchmark=True)
    assert state_of_process() == before


def test_freed_memory_goes_back_to_the_system_unless_it_is_to_be_kept():
    script = """
from support import *
for keeps in False, True:
    trained(Net(), keep_freed_memory=keeps)
    large = torch.ones(2**25)
    before = int(Path("/proc/self/statm").read_text().split()[1])
    del large
    freed = (before - int(Path("/proc/self/statm").read_text().split()[1])) * os.sysconf("SC_PAGE_SIZE")
    assert (freed < 2**26) == keeps
"""
    run_python("-c", script)


def test_a_finished_run_holds_on_to_nothing():
    model, loader, hook = Net(), points(), hookline.Hook()
    references = [weakref.ref(each) for each in (model, model.head.weight, loader, hook)]
    trained(model, loader, custom_hooks=[hook])
    del model, loader, hook
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_a_runner_runs_twice_and_on_another_thread():
    runner = make_runner(seeded(Net))
    runner.run(points())
    thread = threading.Thread(target=runner.run, args=[points()])
    thread.start()
    thread.join()
    assert_close(runner.model, plain_loop(plain_loop(seeded(Net))))


def test_a_script_shows_the_traceback_and_exits():
    script = "from support import *; trained(Net(), points(num_workers=2), loss=lambda model, batch: 1 / 0)"
    assert "ZeroDivisionError: division by zero" in run_python("-c", script, status=1)


def test_a_notebooks_cells_get_the_log_the_bar_and_an_interrupt():
    interrupted = """
import os, signal
runner = make_runner(Net())
runner.on("after_train_epoch", lambda _: os.kill(os.getpid(), signal.SIGINT))
runner.run(points(num_workers=2))
"""
    cells = ["from support import *", "trained(Net());", "trained(Net(), points(), points());", interrupted]
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in [*cells, cells[1]]])
    nbclient.NotebookClient(book, allow_errors=True, timeout=300).execute(env=python_environment())
    for cell in book.cells[1], book.cells[2], book.cells[4]:
        text = "".join(output.text for output in cell.outputs)
        assert "Epoch [2][8/8]" in text and "\r" in text and "\x1b" not in text
    assert book.cells[3].outputs[-1].ename == "KeyboardInterrupt"
