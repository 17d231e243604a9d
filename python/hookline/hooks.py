"""Hooks in Python. docs/hooks.md says when each event is emitted."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from hookline import _C

if TYPE_CHECKING:
    from hookline.runner import Runner

# As mmengine's and Lightning's are named.
LIKE_AN_EVENT = ("before_", "after_", "on_train_", "on_validation_", "on_fit_", "on_before_", "on_after_")


class Hook:
    """Code that runs at the runner's events. Override the ones you need.

    class StopOnPlateau(hookline.Hook):
        def after_val_epoch(self, runner):
            if runner.metrics["loss"] > 2:
                runner.request_stop("no progress")
    """

    priority: str | int = "NORMAL"
    """From 0, which runs first, to 100, or one of mmcv's names."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in vars(cls):
            if name.startswith(LIKE_AN_EVENT) and name not in _C.EVENTS and callable(getattr(cls, name)):
                message = f"{cls.__name__}.{name} is no event, so it is never called; use one of {', '.join(_C.EVENTS)}"
                warnings.warn(message, stacklevel=2)

    def handles(self, event: str) -> bool:
        """Asked once for each event; the runner skips this hook in the others."""
        method = getattr(getattr(self, event), "__func__", None)
        return method not in (getattr(Hook, event), getattr(_BuiltinHook, event))

    def state_dict(self) -> Mapping[str, Any]:
        """What a checkpoint keeps of this hook: numbers, text, tensors, arrays, and lists, sets and dicts of those."""
        return {}

    def load_state_dict(self, state: Any) -> None:
        """On a resume, before `before_run`."""
        raise NotImplementedError(f"{type(self).__name__} has a state_dict, so it needs a load_state_dict too")

    def on_register(self, runner: Runner) -> None:
        """Before any checkpoint is loaded. The place to check options against the model."""

    def before_run(self, runner: Runner) -> None:
        """On a resume, the state is loaded already."""

    def after_run(self, runner: Runner) -> None:
        """Unless the run has failed."""

    def before_epoch(self, runner: Runner) -> None:
        """For training and for val phases, in a hook that does not override their own events."""

    def after_epoch(self, runner: Runner) -> None:
        """As `before_epoch`."""

    def before_iter(self, runner: Runner) -> None:
        """As `before_epoch`."""

    def after_iter(self, runner: Runner) -> None:
        """As `before_epoch`."""

    def before_train_epoch(self, runner: Runner) -> None:
        """A run that is resumed within an epoch does not begin that epoch again."""
        self.before_epoch(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        """`runner.epoch` advances after it."""
        self.after_epoch(runner)

    def before_train_iter(self, runner: Runner) -> None:
        """`runner.batch` is on the device, and may be changed."""
        self.before_iter(runner)

    def after_train_iter(self, runner: Runner) -> None:
        """The update happens in this event, at priority 40."""
        self.after_iter(runner)

    def before_val_epoch(self, runner: Runner) -> None:
        """Before a val phase or an evaluation."""
        self.before_epoch(runner)

    def after_val_epoch(self, runner: Runner) -> None:
        """`runner.metrics` has the results."""
        self.after_epoch(runner)

    def before_val_iter(self, runner: Runner) -> None:
        """As `before_train_iter`."""
        self.before_iter(runner)

    def after_val_iter(self, runner: Runner) -> None:
        """`runner.outputs` has the losses or the predictions."""
        self.after_iter(runner)

    def before_backward(self, runner: Runner) -> None:
        """The place for `runner.add_loss`."""

    def before_optimizer_step(self, runner: Runner) -> None:
        """The gradients are unscaled and multiplied, and not yet checked or clipped."""

    def after_optimizer_step(self, runner: Runner) -> None:
        """`runner.last_update` says whether the update was skipped, and why."""

    def before_save_checkpoint(self, runner: Runner) -> None:
        """`runner.checkpoint` is about to be written, and may be changed."""

    def after_load_checkpoint(self, runner: Runner) -> None:
        """`runner.checkpoint` is what was just resumed from."""

    def on_exception(self, runner: Runner) -> None:
        """The run is ending with `runner.error`, and is about to be saved."""

    # As in mmcv, these count the epoch or iteration in progress, and are false for an n below 1.

    @staticmethod
    def every_n_epochs(runner: Runner, n: int) -> bool:
        return n > 0 and (runner.epoch + 1) % n == 0

    @staticmethod
    def every_n_iters(runner: Runner, n: int) -> bool:
        return n > 0 and (runner.iter + 1) % n == 0

    @staticmethod
    def every_n_inner_iters(runner: Runner, n: int) -> bool:
        return n > 0 and (runner.inner_iter + 1) % n == 0

    @staticmethod
    def end_of_epoch(runner: Runner) -> bool:
        return runner.inner_iter + 1 == runner.epoch_length

    @staticmethod
    def is_last_epoch(runner: Runner) -> bool:
        return runner.epoch + 1 == runner.max_epochs

    @staticmethod
    def is_last_iter(runner: Runner) -> bool:
        return runner.iter + 1 == runner.max_iters


class _BuiltinHook(Hook):
    """A subclass of one of the engine's hooks. An event that it overrides should call `super()`."""

    options: Mapping[str, Any] = MappingProxyType({})
    _builtin: dict[str, Callable[..., Any]]

    def __init__(self, **options: Any) -> None:
        self.options = options


def _passed_to_engine(event: str) -> Callable[[_BuiltinHook, Runner], None]:
    return lambda self, runner: self._builtin[event]()


for _event in _C.EVENTS:
    setattr(_BuiltinHook, _event, _passed_to_engine(_event))


class LoggerHook(_BuiltinHook):
    """A new destination for the log. It takes the built-in loggers' options, such as `interval`."""

    priority: str | int = "VERY_LOW"

    def log(self, runner: Runner, record: _C.LogRecord) -> None:
        """Every `interval` iterations and after each validation, on rank 0, with the averages of all ranks."""
        raise NotImplementedError(f"{type(self).__name__} needs a log method")


class OptimizerHook(_BuiltinHook):
    """The backward pass and the update, with steps to override. It stands as `optimizer_config`, with its options."""

    priority: str | int = "ABOVE_NORMAL"

    @property
    def loss_scale(self) -> float | None:
        """None without mixed precision."""
        return self._builtin["loss_scale"]()  # type: ignore[no-any-return]

    def should_update(self, runner: Runner) -> bool:
        """Whether this iteration is the last of an update."""
        return bool(self._builtin["should_update"]())

    def backward(self, runner: Runner, factor: float) -> None:
        """Adds the gradient of `factor` times the loss to the accumulated one."""
        self._builtin["backward"](factor)

    def filter_gradients(self, runner: Runner) -> None:
        """After every backward pass: removes the gradients of ignored keys."""
        self._builtin["filter_gradients"]()

    def step(self, runner: Runner) -> _C.UpdateReport | None:
        """Unscales, multiplies, checks, clips and steps. Your own finds gradients `loss_scale` times too large."""
        return self._builtin["step"]()  # type: ignore[no-any-return]
