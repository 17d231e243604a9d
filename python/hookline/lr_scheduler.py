"""The schedulers of PyTorch, Hugging Face and timm, as a hook."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from hookline import _C
from hookline.errors import ConfigError
from hookline.hooks import Hook
from hookline.runner import Runner


def _with_progress(own: Any, initial: Any, saved: Any) -> Any:
    """`own`, with what has changed from `initial` to `saved`. The rest are options, and a new one takes effect."""
    states = own, initial, saved
    if all(type(state) is dict and state.keys() == saved.keys() for state in reversed(states)):
        return {key: _with_progress(*(state[key] for state in states)) for key in own}
    if all(type(state) is list and len(state) == len(saved) for state in reversed(states)):
        return list(map(_with_progress, *states))
    return own if np.array_equal(initial, saved) else saved


class LRSchedulerHook(Hook):
    """Steps a scheduler after each epoch, or else after each update, and saves its state.

    With `monitor`, it steps after each validation and is given that metric, as ReduceLROnPlateau wants. A hook that
    does the update itself must call `runner.report_update()`.
    """

    def __init__(self, scheduler: Any, by_epoch: bool = True, monitor: str | None = None) -> None:
        self.scheduler, self.monitor = scheduler, monitor
        self._event = "after_val_epoch" if monitor else "after_train_epoch" if by_epoch else "after_optimizer_step"
        self._is_of_timm = hasattr(scheduler, "step_update")
        self._initial = copy.deepcopy(scheduler.state_dict())

    def handles(self, event: str) -> bool:
        return event == self._event

    def on_register(self, runner: Runner) -> None:
        if self._event == "after_train_epoch" and not runner.is_epoch_based:
            raise ConfigError("a run of max_iters has no epochs to step after; pass by_epoch=False")
        assert runner._host
        optimizer = getattr(self.scheduler, "optimizer", None)
        if optimizer and not runner._host.has_param_groups(optimizer.param_groups):
            _C.log_warning("LRSchedulerHook's scheduler is not for this run's optimizer; pass its own as optimizer=")
        if self.monitor and not runner._host.has_validation():
            _C.log_warning(f"LRSchedulerHook monitors {self.monitor}, and the run has no validation loader; pass one")

    def after_train_epoch(self, runner: Runner) -> None:
        self.scheduler.step(*[runner.epoch + 1] * self._is_of_timm)

    def after_optimizer_step(self, runner: Runner) -> None:
        if self._is_of_timm:
            self.scheduler.step_update(runner.num_updates + 1)
        else:
            self.scheduler.step()

    def after_val_epoch(self, runner: Runner) -> None:
        if self.monitor not in runner.metrics:
            raise ConfigError(f"there is no metric {self.monitor}; set monitor to one of {', '.join(runner.metrics)}")
        self.scheduler.step(*[runner.epoch + 1] * self._is_of_timm, runner.metrics[self.monitor])

    def state_dict(self) -> Mapping[str, Any]:
        return {"initial": self._initial, "scheduler": self.scheduler.state_dict()}

    def load_state_dict(self, state: Any) -> None:
        own = copy.deepcopy(self._initial)
        self.scheduler.load_state_dict(_with_progress(own, state["initial"], state["scheduler"]))
