"""The attributes and events of mmcv 1.x's runners."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import nn

from hookline._batches import map_leaves
from hookline._upstream.hooks import HostedHook
from hookline._upstream.runners import RunnerView, numbers_in, saveable, send_to_our_log

if TYPE_CHECKING:
    from hookline._upstream.generation import Generation

# Upstream's text logger would clear them.
MOST_VALUES_KEPT = 10_000


def unwrapped(batch: Any, device: torch.device) -> Any:
    """What MMDataParallel makes of DataContainers, for one device."""
    from mmcv.parallel import DataContainer

    def moved(_: str, leaf: Any) -> Any:
        return leaf.to(device, non_blocking=True).contiguous() if isinstance(leaf, torch.Tensor) else leaf

    def opened(name: str, leaf: Any) -> Any:
        if not isinstance(leaf, DataContainer):
            return moved(name, leaf)
        return leaf.data[0] if leaf.cpu_only else map_leaves(leaf.data[0], moved, name)

    return map_leaves(batch, opened)


def wrapped(module: nn.Module) -> nn.Module:
    """An MMDataParallel to upstream's code, which leaves devices and ranks to the engine."""
    from mmcv.parallel import MMDataParallel

    class Wrapper(MMDataParallel):  # type: ignore[misc]
        def __init__(self) -> None:
            nn.Module.__init__(self)
            self.module, self.device_ids = module, list[int]()

        def forward(self, *arguments: Any, **keywords: Any) -> Any:
            device = next(module.parameters()).device
            return module(*unwrapped(list(arguments), device), **unwrapped(keywords, device))

        def eval(self) -> nn.Module:
            return self.train(False) if module.training else self

    return Wrapper()


class MmcvRunner(RunnerView):
    METHODS_FOR: ClassVar = {
        f"{when}_{mode}{unit}": (f"{when}_{mode}{unit}", f"{when}_{unit}")
        for when in ("before", "after")
        for mode in ("train_", "val_")
        for unit in ("epoch", "iter")
    } | {name: (name,) for name in ("before_epoch", "after_epoch", "after_run")}

    def __init__(self, generation: Generation) -> None:
        from mmcv.runner import Hook, LogBuffer
        from mmcv.utils import get_logger

        for name in ("mmcv", generation.package):
            send_to_our_log(logger := get_logger(name), generation)
        super().__init__(generation, Hook, logger)
        self.meta: dict[str, Any] = {}
        self.log_buffer, self.visualization_buffer = LogBuffer(), LogBuffer()
        self._keep_values = self.log_buffer.update
        self.log_buffer.update = self._log_for_hook
        self._known_output: dict[str, Any] = {}
        self._outputs: dict[str, Any] | None = None
        self._given_loss: Any = None
        self._clock = time.perf_counter()

    inner_iter = _inner_iter = property(
        lambda self: self._runner.inner_iter if self._runner.is_epoch_based else self.iter
    )
    optimizer = property(lambda self: self._optimizer)
    data_batch = property(lambda self: self._data_batch(self._runner.is_emitting("before_train_iter")))
    mode = property(lambda self: "train" if self._runner.is_evaluating else self._runner.mode)

    @functools.cached_property
    def model(self) -> nn.Module:
        return wrapped(self._module)

    @property
    def data_loader(self) -> Any:
        if self.mode == "val":
            return self._loader("val_phase")
        loader = self._loader("train_dataloader")
        return [loader] if self._generation.package == "easycv" and not self._is_past_before_run else loader

    @property
    def outputs(self) -> dict[str, Any]:
        if self._outputs is None:
            self._given_loss, samples = self._runner.outputs.loss, self._runner.outputs.num_samples
            log_vars = self._log_vars() if self._generation.model else numbers_in(self._log_vars())
            self._outputs = {"loss": self._given_loss, "log_vars": log_vars, "num_samples": samples}
        return self._outputs

    def current_lr(self) -> list[float]:
        return self._runner.current_lr()

    def current_momentum(self) -> list[float]:
        return [group.get("momentum", group.get("betas", [0])[0]) for group in self.optimizer.param_groups]

    def save_checkpoint(
        self,
        out_dir: str,
        filename_tmpl: str | None = None,
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
        create_symlink: bool = True,
    ) -> None:
        unit, count = ("epoch", self.epoch) if self._runner.is_epoch_based else ("iter", self.iter)
        self.meta.update(meta or {})
        name = (filename_tmpl or unit + "_{}.pth").format(count + 1)
        self._request_checkpoint(out_dir, name, save_optimizer, create_symlink)

    def _log_for_hook(self, values: dict[str, Any], count: int = 1) -> None:
        self._keep_values(values, count)
        for name, number in numbers_in(values).items():
            self._runner.log_scalar(name, number)

    # For the Bookkeeper and the hosted hooks.

    _is_past_before_run = False

    def on_register(self) -> None:
        self.meta.update(self._generation.meta, seed=self._runner.seed)

    def before_resume(self, meta: dict[str, Any]) -> None:
        super().before_resume(meta)
        self.meta.update({key: meta[key] for key in ("hook_msgs",) if key in meta})

    def keep_up(self, event: str) -> None:
        super().keep_up(event)
        runner, buffer = self._runner, self.log_buffer
        if not self._generation.hooks or (runner.is_evaluating and event != "after_val_epoch"):
            return
        if event == "before_train_epoch":
            buffer.clear()
        elif event in ("before_train_iter", "before_val_iter"):
            buffer.clear_output()
            self._outputs, self._known_output = None, {}
        elif event in ("after_train_iter", "after_val_iter"):
            elapsed, self._clock = time.perf_counter() - self._clock, time.perf_counter()
            self._keep_values(numbers_in(self.outputs["log_vars"]) | {"time": elapsed}, self.outputs["num_samples"])
            if len(buffer.val_history["time"]) > 2 * MOST_VALUES_KEPT:
                for history in (*buffer.val_history.values(), *buffer.n_history.values()):
                    del history[:-MOST_VALUES_KEPT]
        elif event == "after_val_epoch" and runner.is_evaluating:
            buffer.output.update(runner.metrics)
            buffer.ready, self._known_output = True, dict(buffer.output)
        elif event == "before_save_checkpoint":
            runner.checkpoint["meta"].update(saveable(self.meta) | runner.checkpoint["meta"])

    def dispatch(self, hosted: HostedHook, event: str) -> None:
        if event == "before_run":
            if not self._has_started_hooks:
                hosted.call(event)
                hosted.state.remember()
            return
        self._is_past_before_run = True
        if not self._runner.is_evaluating:  # mmcv's EvalHook calls no other hook.
            hosted.call(event)

    def after_hook(self, method: str) -> None:
        super().after_hook(method)
        if self._outputs and self._outputs["loss"] is not self._given_loss and method == "after_train_iter":
            self._runner.outputs.loss = self._given_loss = self._outputs["loss"]
        if output := self.log_buffer.output:
            averaged = self.log_buffer.val_history
            added = {name: value for name, value in output.items() if self._known_output.get(name) is not value}
            for name, number in numbers_in(added).items():
                if name not in averaged:
                    self._runner.log_scalar(name, number)
            self._known_output = dict(output)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "meta": saveable({key: value for key, value in self.meta.items() if key not in self._generation.meta})
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.meta.update(state["meta"])
