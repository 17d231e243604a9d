"""The attributes and events of mmengine's runner."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from hookline._upstream.hooks import HostedHook
from hookline._upstream.runners import (
    OptimizerView,
    RunnerView,
    as_number,
    lacking,
    numbers_in,
    saveable,
    send_to_our_log,
)
from hookline._upstream.source import names_used_by
from hookline._upstream.units import section
from hookline.errors import Error

if TYPE_CHECKING:
    from hookline._upstream.generation import Generation

# The runner keeps these up itself.
OWN_INFO = {"epoch", "iter", "max_epochs", "max_iters", "seed", "experiment_name", "dataset_meta", "loop_stage", "eta"}
# Stands for the folder until the run has one.
LOG_DIR = "<log_dir>"


class OptimWrapperView:
    """It takes the loss from `train_step`, and leaves the update to the optimizer hook."""

    def __init__(self, optimizer: OptimizerView) -> None:
        self.optimizer = optimizer
        self.losses: list[Tensor] = []

    param_groups = property(lambda self: self.optimizer.param_groups)
    defaults = property(lambda self: self.optimizer.defaults)

    @contextmanager
    def optim_context(self, model: object) -> Iterator[None]:
        yield

    def update_params(self, loss: Tensor) -> None:
        self.losses.append(loss)

    def get_lr(self) -> dict[str, list[float]]:
        return {"lr": [group["lr"] for group in self.param_groups]}

    def get_momentum(self) -> dict[str, list[float]]:
        return {"momentum": [group.get("momentum", group.get("betas", [0])[0]) for group in self.param_groups]}

    def state_dict(self) -> Any:
        return self.optimizer.state_dict()

    def __getattr__(self, name: str) -> Any:
        raise lacking("optim_wrapper", name)


class LoopView:
    def __init__(self, runner: MmengineRunner, name: str) -> None:
        vars(self).update(runner=runner, _name=name, stop_training=False)

    dataloader = property(lambda self: self.runner._loader(f"{self._name}_dataloader"))
    evaluator = property(lambda self: self.runner.val_evaluator)

    def __getattr__(self, name: str) -> Any:
        options = section(self.runner._generation.values, f"{self._name}_cfg")
        if name.lstrip("_") in ("epoch", "iter", "max_epochs", "max_iters"):
            return getattr(self.runner, name)
        if name in ("val_begin", "val_interval"):
            by_epoch = self.runner._runner.is_epoch_based
            return options.get(name, 1 if by_epoch or name == "val_begin" else 1000)
        raise lacking(f"runner.{self._name}_loop", name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_max_epochs", "_max_iters"):
            setattr(self.runner, name, value)
        elif name == "stop_training":
            vars(self)[name] = value
        else:
            raise Error(f"a hook has set runner.{self._name}_loop.{name}, which the engine would not follow")


class MmengineRunner(RunnerView):
    METHODS_FOR: ClassVar = {
        f"{when}_{mode}_{unit}": (f"{when}_{mode}_{unit}", f"_{when}_{unit}")
        for when in ("before", "after")
        for mode in ("train", "val")
        for unit in ("epoch", "iter")
    } | {
        "before_val_epoch": ("before_val", "before_val_epoch", "_before_epoch"),
        "after_val_epoch": ("after_val", "after_val_epoch", "_after_epoch"),
        # A run of iterations is one epoch.
        "before_epoch": ("before_train_epoch", "_before_epoch"),
        "after_epoch": ("after_train_epoch", "_after_epoch"),
        "after_run": ("after_train", "after_run"),
        "before_save_checkpoint": ("before_save_checkpoint",),
        "after_load_checkpoint": ("after_load_checkpoint",),
    }

    def __init__(self, generation: Generation) -> None:
        from mmengine.hooks import Hook
        from mmengine.logging import MessageHub, MMLogger
        from mmengine.registry import DefaultScope

        self._next_meta: dict[str, Any] = {}
        # The newest instance of each is the current one.
        self._name = f"hookline_{uuid.uuid4().hex}"
        super().__init__(generation, Hook, MMLogger.get_instance(self._name))
        send_to_our_log(self.logger, generation)
        self.default_scope = DefaultScope.get_instance(self._name, scope_name=generation.package)
        self.message_hub = MessageHub.get_instance(self._name)
        for manager in (MMLogger, DefaultScope, MessageHub):
            generation.cleanup.callback(manager._instance_dict.pop, self._name, None)
        self._keep_scalar = self.message_hub.update_scalar
        self.message_hub.update_scalar = self._log_for_hook
        self.optim_wrapper = OptimWrapperView(self._optimizer)
        self.train_loop = self._train_loop = LoopView(self, "train")
        self.val_loop = self._val_loop = LoopView(self, "val") if generation.values.get("val_dataloader") else None
        self.evaluators: list[Any] = []

    @property
    def epoch(self) -> int:
        runner = self._runner
        return super().epoch + runner.is_evaluating if runner.is_epoch_based else 0

    @property
    def iter(self) -> int:
        return super().iter + (self._runner.is_evaluating and not self._runner.is_epoch_based)

    max_epochs = property(lambda self: self._limit("max_epochs") if self._runner.is_epoch_based else 1)
    model = property(lambda self: self._module)
    seed = _seed = property(lambda self: self._runner.seed)
    distributed = property(lambda self: self.world_size > 1)
    launcher = property(lambda self: "pytorch" if self.distributed else "none")
    deterministic = property(lambda self: torch.are_deterministic_algorithms_enabled())
    log_dir = _log_dir = property(lambda self: str(Path(self.work_dir, self.timestamp)))
    train_dataloader = property(lambda self: self._loader("train_dataloader"))
    val_dataloader = property(lambda self: self._loader("val_dataloader"))
    experiment_name = property(lambda self: f"{Path(self._generation.request['file']).stem}_{self.timestamp}")

    @functools.cached_property
    def cfg(self) -> Any:
        from mmengine.config import Config

        return Config(self._generation.config_of(self._generation.values).to_dict())

    @functools.cached_property
    def log_processor(self) -> Any:
        from mmengine.registry import LOG_PROCESSORS

        return LOG_PROCESSORS.build({"type": "LogProcessor"} | section(self._generation.values, "log_processor"))

    @property
    def val_evaluator(self) -> Any:
        from mmengine.evaluator import Evaluator

        if not self.evaluators:
            raise AttributeError('built-in metrics are no "runner.val_evaluator"; set hosted.val_evaluator=True')
        return Evaluator([metric for each in self.evaluators for metric in each.evaluator.metrics])

    @functools.cached_property
    def visualizer(self) -> Any:
        """Its backends get their folder once the run has one. They start when they are first used."""
        from mmengine.registry import VISUALIZERS
        from mmengine.visualization import Visualizer

        generation = self._generation
        options = generation.config_of(section(generation.values, "visualizer") or {"type": "Visualizer"})
        backends = options.get("vis_backends") or [{"type": "LocalVisBackend"}]
        # Our own logger has begun MLflow's run.
        options["vis_backends"] = [each for each in backends if each["type"] != "MLflowVisBackend"]
        visualizer = VISUALIZERS.build({"type": "Visualizer", "save_dir": LOG_DIR, **options, "name": self._name})
        generation.cleanup.callback(Visualizer._instance_dict.pop, self._name, None)
        generation.cleanup.callback(visualizer.close)
        return visualizer

    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        by_epoch: bool = True,
        backend_args: Any = None,
    ) -> None:
        """The schedule's state and the counters are the engine's, which a resume needs whatever these ask."""
        if file_client_args or backend_args:
            raise Error("save_checkpoint writes local files only; remove its backend_args or file_client_args")
        self._next_meta.update(meta or {})
        self._request_checkpoint(out_dir, filename, save_optimizer, False)

    def _log_for_hook(self, key: str, value: Any, *arguments: Any, **keywords: Any) -> None:
        self._keep_scalar(key, value, *arguments, **keywords)
        mode, _, name = key.partition("/")
        is_logged = self._runner.is_running and mode == self._runner.mode and name not in ("time", "data_time")
        if is_logged and (number := as_number(value)) is not None:
            self._runner.log_scalar(name, number)

    # For the Bookkeeper and the hosted hooks.

    def on_register(self) -> None:
        generation = self._generation
        if "visualizer" in vars(self):
            for backend in self.visualizer._vis_backends.values():
                if LOG_DIR in str(backend._save_dir):
                    backend._save_dir = backend._save_dir.replace(LOG_DIR, self.log_dir)
            self.visualizer.dataset_meta = generation.meta.get("dataset_meta")
        self.message_hub.update_info_dict(
            {"seed": self.seed, "experiment_name": self.experiment_name, **generation.meta}
        )
        self.start_hooks()

    def keep_up(self, event: str) -> None:
        super().keep_up(event)
        runner, hub = self._runner, self.message_hub
        if event == "before_run":
            hub.update_info_dict({"loop_stage": "train", "max_epochs": self.max_epochs, "max_iters": self.max_iters})
        if event in ("before_run", "before_train_epoch", "before_train_iter"):
            hub.update_info_dict({"epoch": self.epoch, "iter": self.iter})
        if event == "before_save_checkpoint":
            runner.checkpoint["meta"].update(saveable(self._next_meta) | runner.checkpoint["meta"])
            self._next_meta = {}
        if not self._reads_scalars:
            return
        if event == "before_train_iter":
            self._keep_scalar("train/lr", runner.current_lr()[0])
        elif event == "after_train_iter":
            for name, number in numbers_in(self._log_vars()).items():
                self._keep_scalar(f"train/{name}", number)
        elif event == "after_val_epoch":
            for name, number in runner.metrics.items():
                self._keep_scalar(f"val/{name}", number)

    @functools.cached_property
    def _reads_scalars(self) -> bool:
        """They cost a wait for the GPU in each iteration."""
        names = {"message_hub", "MessageHub", "log_processor"}
        return any(names_used_by(hosted.hook.__class__) & names for hosted in self._generation.hooks)

    def dispatch(self, hosted: HostedHook, event: str) -> None:
        runner = self._runner
        if event == "before_run":
            with hosted.state.setting_up():
                hosted.call("before_train")
        elif event in ("before_epoch", "after_epoch"):
            hosted.call(event.replace("_", "_train_"))
        elif event.endswith("_iter"):
            self._dispatch_iter(hosted, event)
        elif event == "before_val_epoch":
            hosted.call("before_val")
            hosted.call(event)
        elif event == "after_val_epoch":
            metrics = dict(before := runner.metrics)
            hosted.call(event, metrics=metrics)
            for name, number in numbers_in(metrics).items():
                if before.get(name) != number:
                    runner.log_scalar(name, number)
            hosted.call("after_val")
        elif event == "after_run":
            hosted.call("after_train")
            hosted.call(event)
        elif event == "before_save_checkpoint":
            hosted.call(event, checkpoint=runner.checkpoint)
        elif event == "after_load_checkpoint":
            self._dispatch_load(hosted)
        else:
            hosted.call(event)
            if event == "before_train_epoch" and self._generation.model:  # mmengine does so after its hooks.
                self._module.train()

    def _dispatch_iter(self, hosted: HostedHook, event: str) -> None:
        runner, generation = self._runner, self._generation
        index = runner.inner_iter if runner.is_epoch_based or runner.is_evaluating else runner.iter
        arguments = {"batch_idx": index, "data_batch": self._data_batch(event.startswith("before"))}
        if event == "after_train_iter":
            arguments["outputs"] = self._log_vars()
        elif event == "after_val_iter":
            scores = None if generation.model else runner.outputs.predictions
            arguments["outputs"] = generation.results_for(scores, arguments["data_batch"])
        hosted.call(event, **arguments)

    def _dispatch_load(self, hosted: HostedHook) -> None:
        """mmengine loads the weights after this event, and we have already."""
        runner = self._runner
        before = dict(runner.checkpoint["state_dict"])
        hosted.call("after_load_checkpoint", checkpoint=runner.checkpoint)
        parameters, buffers = {each.name: each for each in runner.parameters()}, runner.buffers()
        for name, tensor in runner.checkpoint["state_dict"].items():
            if tensor is not before.get(name) and name in parameters:
                parameters[name].set_weight(tensor)
            elif tensor is not before.get(name) and name in buffers:
                buffers[name].copy_(tensor)

    def _stop_if_asked(self, event: str) -> None:
        super()._stop_if_asked(event)
        last = "after_train_epoch" if self._runner.is_epoch_based else "after_train_iter"
        if self.train_loop.stop_training and event in (last, "after_val_epoch", "after_val"):
            self._runner.request_stop("a hook has set stop_training")

    def state_dict(self) -> dict[str, Any]:
        info = {key: value for key, value in self.message_hub.runtime_info.items() if key not in OWN_INFO}
        return super().state_dict() | {"info": saveable(info)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.message_hub.update_info_dict(state["info"])
