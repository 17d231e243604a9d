"""The runner that upstream's hooks are given: what both generations promise, over the engine's."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import nn

from hookline import _C
from hookline._attributes import can_be_saved
from hookline._upstream.hooks import REPLAYS, HostedHook
from hookline.errors import Error

if TYPE_CHECKING:
    from hookline._upstream.generation import Generation
    from hookline.runner import Runner

PRIORITIES = {"HIGHEST": 0, "VERY_HIGH": 10, "HIGH": 30, "ABOVE_NORMAL": 40, "NORMAL": 50, "BELOW_NORMAL": 60}
PRIORITIES |= {"LOW": 70, "VERY_LOW": 90, "LOWEST": 100}


class _ToOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        # init_weights has a line for each module and parameter.
        if " - torch.Size(" not in message and not message.startswith("initialize "):
            (_C.log_warning if record.levelno >= logging.WARNING else _C.log_info)(message)


def send_to_our_log(logger: logging.Logger, generation: Generation) -> None:
    generation.cleanup.callback(vars(logger).update, handlers=logger.handlers, propagate=logger.propagate)
    logger.handlers, logger.propagate = [_ToOurLog(logging.INFO)], False


def as_number(value: Any) -> float | None:
    is_one = isinstance(value, Real) or (hasattr(value, "item") and getattr(value, "shape", None) in ((), (1,)))
    return float(value.item() if hasattr(value, "item") else value) if is_one else None


def numbers_in(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: number for name, value in values.items() if (number := as_number(value)) is not None}


def lacking(owner: str, name: str) -> AttributeError:
    return AttributeError(
        f'hookline gives upstream\'s hooks no "{owner}.{name}"; do without it, or subclass hookline.Hook', name=name
    )


class OptimizerView(torch.optim.Optimizer):
    """The engine's optimizer, built in or not."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @property
    def param_groups(self) -> Any:  # type: ignore[override]
        return self._runner.optimizer.param_groups

    @property
    def defaults(self) -> Any:  # type: ignore[override]
        return self._runner.optimizer.defaults

    def step(self, closure: Any = None) -> Any:
        self._runner.optimizer.step()
        self._runner.report_update()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._runner.optimizer.zero_grad()

    def state_dict(self) -> Any:
        return self._runner.optimizer.state_dict()

    def __repr__(self) -> str:
        return f"Optimizer({self.defaults})"

    def __getattr__(self, name: str) -> Any:
        raise lacking("optimizer", name)


class _BuiltinLoader:
    def __init__(self, name: str, length: int) -> None:
        self._name, self._length = name, length

    def __len__(self) -> int:
        return self._length

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f'a built-in loader has no "{name}"; set hosted.{self._name}=True', name=name)


class RunnerView:
    METHODS_FOR: ClassVar[dict[str, tuple[str, ...]]]
    """The methods of a hook that each of our events may call."""
    hook_class: type

    def __init__(self, generation: Generation, hook_class: type, logger: logging.Logger) -> None:
        self._generation, self._runner, self.hook_class, self.logger = generation, generation.runner, hook_class, logger
        self._optimizer = OptimizerView(generation.runner)
        self._position: tuple[int, int] | None = None
        self._replays: list[list[Any]] = []
        self._has_started_hooks = False
        self._resume = False
        self._converted: Any = None
        self._limits: dict[str, int] = {}
        self.should_stop = False

    def __getattr__(self, name: str) -> Any:
        if isinstance(found := getattr(type(self), name, None), property):  # It has raised an AttributeError itself.
            return found.__get__(self)
        raise lacking("runner", name)

    # Where the run is.

    @property
    def epoch(self) -> int:
        return self._position[0] if self._position else self._runner.epoch

    @property
    def iter(self) -> int:
        return self._position[1] if self._position else self._runner.iter

    def _limit(self, key: str, value: int | None = None) -> int:
        """A hook may end the run early by lowering it."""
        runner = self._runner
        is_product = key == "max_iters" and runner.is_epoch_based
        own: int = runner.max_epochs * self._generation.epoch_length if is_product else getattr(runner, key)
        if value is not None and value > own:
            raise Error(f"a hook has raised {key}, and a run cannot grow; set it in the recipe")
        if value is not None:
            self._limits[key] = value
        return self._limits.get(key, own)

    _epoch = property(lambda self: self.epoch)
    _iter = property(lambda self: self.iter)
    max_epochs = property(lambda self: self._limit("max_epochs"))
    max_iters = property(lambda self: self._limit("max_iters"))
    _max_epochs = property(lambda self: self.max_epochs, lambda self, value: self._limit("max_epochs", value))
    _max_iters = property(lambda self: self.max_iters, lambda self, value: self._limit("max_iters", value))
    rank = _rank = property(lambda self: self._runner.rank)
    world_size = _world_size = property(lambda self: self._runner.world_size)
    timestamp = property(lambda self: self._runner.timestamp)
    work_dir = _work_dir = property(lambda self: str(Path(self._runner.work_dir).absolute()))
    model_name = _model_name = property(lambda self: type(self._module).__name__)
    hooks = _hooks = property(lambda self: [hosted.hook for hosted in self._by_priority()])

    @contextmanager
    def at_position(self, epoch: int, iteration: int) -> Iterator[None]:
        self._position = epoch, iteration
        try:
            yield
        finally:
            self._position = None

    # What it works on.

    @property
    def _module(self) -> nn.Module:
        if self._generation.model:
            return self._generation.model.module
        if self._runner.model is None:
            raise AttributeError('a built-in model is no "runner.model"; set hosted.model=True', name="model")
        return self._runner.model  # type: ignore[no-any-return]

    def _loader(self, name: str) -> Any:
        loaders = self._generation.loaders
        length = self._generation.epoch_length if name == "train_dataloader" else self._runner.epoch_length
        return loaders[name] if name in loaders else _BuiltinLoader(name.replace("val_phase", "val_dataloader"), length)

    def data_batch_for(self, batch: Any) -> Any:
        """What the hooks have been given, and may have changed, is what the model gets."""
        converted, self._converted = self._converted, None
        return converted or self._generation.upstream_batch(batch)

    def _data_batch(self, is_for_model: bool = False) -> Any:
        batch = self._runner.batch
        theirs = self._converted or self._generation.upstream_batch(batch)
        if is_for_model and theirs is not batch and self._generation.model:
            self._converted = theirs
        return theirs

    def _log_vars(self) -> dict[str, Any]:
        if model := self._generation.model:
            return model.log_vars
        outputs = self._runner.outputs
        return {**outputs.values, "loss": outputs.loss}

    def _request_checkpoint(self, folder: str, name: str, save_optimizer: bool, is_latest: bool) -> None:
        self._runner.request_checkpoint(Path(folder).absolute() / name, save_optimizer, is_latest)

    def register_hook(self, hook: Any, priority: str | int | None = None) -> None:
        hosted = HostedHook(self._generation, hook, priority)
        self._generation.hooks.append(hosted)
        self._runner.register_hook(hosted, name=f"{self._generation.package}.{type(hook).__name__}")

    # For the Bookkeeper and the hosted hooks.

    def _by_priority(self) -> list[HostedHook]:
        return sorted(
            self._generation.hooks, key=lambda each: PRIORITIES.get(str(each.priority).upper(), each.priority)
        )

    def on_register(self) -> None:
        """Before any weights are loaded."""

    def before_resume(self, meta: dict[str, Any]) -> None:
        self._resume = True

    def start_hooks(self) -> None:
        if not self._has_started_hooks:
            self._has_started_hooks = True
            for hosted in self._by_priority():
                hosted.call("before_run")
                hosted.state.remember()

    def note_replay(self, call: list[Any]) -> None:
        self._replays.append([*call, *(self._position or (self._runner.epoch, self._runner.iter))])
        self._runner.set_meta(REPLAYS, self._replays)

    def keep_up(self, event: str) -> None:
        """Called in an event before any hosted hook is."""
        self._stop_if_asked(event)

    def dispatch(self, hosted: HostedHook, event: str) -> None:
        raise NotImplementedError

    def after_hook(self, method: str) -> None:
        self._stop_if_asked(method)

    def _stop_if_asked(self, event: str) -> None:
        runner = self._runner
        if self.should_stop:
            runner.request_stop("a hook has set should_stop")
        if self._limits and event in ("after_train_iter", "after_train_epoch", "after_val_epoch"):
            key, done = ("max_iters", runner.iter) if event == "after_train_iter" else ("max_epochs", runner.epoch)
            if done + 1 >= self._limit(key):
                runner.request_stop(f"a hook has lowered {key}")

    def state_dict(self) -> dict[str, Any]:
        return {"limits": self._limits}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._limits = state["limits"]


def saveable(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if can_be_saved(value)}
