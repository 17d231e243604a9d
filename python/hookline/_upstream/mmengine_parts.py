"""mmengine's evaluators, schedulers and backends, as our metrics and hooks."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hookline import _C
from hookline._upstream.runners import numbers_in
from hookline._upstream.units import Unit, items_at
from hookline.hooks import Hook, LoggerHook

if TYPE_CHECKING:
    from hookline._upstream.mmengine_generation import MmengineGeneration
    from hookline.runner import Runner


class HostedEvaluator:
    """It joins the ranks' results itself."""

    def __init__(self, generation: MmengineGeneration, unit: Unit) -> None:
        self._generation, self._unit = generation, unit
        self._samples = 0

    @functools.cached_property
    def evaluator(self) -> Any:
        from mmengine.runner import Runner

        generation = self._generation
        generation.begin()
        with generation.blaming(self._unit):
            evaluator = Runner.build_evaluator(None, generation.config_of(self._unit.config))
        loader = generation.loaders.get("val_dataloader")
        evaluator.dataset_meta = getattr(loader.dataset, "metainfo", None) if loader else None
        return evaluator

    def process(self, batch: Any, predictions: Any) -> None:
        batch = self._generation.upstream_batch(batch)
        results = self._generation.results_for(predictions, batch)
        # A model may add its losses, for a log that we do not keep.
        if isinstance(results, list) and results and getattr(results[-1], "keys", list)() == ["loss"]:
            results = results[:-1]
        self.evaluator.process(data_samples=results, data_batch=batch)
        self._samples += len(results)

    def take_state(self) -> int:
        """It is also called before a pass."""
        samples, self._samples = self._samples, 0
        return samples

    def compute_metrics(self, samples: list[int]) -> dict[str, float]:
        own = self._generation.val_pass
        return numbers_in(self.evaluator.evaluate(len(own.dataset) if own else sum(samples)))


class HostedSchedulers(Hook):
    priority = "LOW"

    def __init__(self, generation: MmengineGeneration) -> None:
        self._generation = generation
        self._schedulers: list[Any] = []

    def build(self) -> None:
        from mmengine.registry import PARAM_SCHEDULERS

        generation, view = self._generation, self._generation.view
        optimizer = view.optim_wrapper.optimizer
        for _, given in items_at(generation.values, "param_scheduler"):
            options = generation.config_of(given)
            options.setdefault("end", view.max_epochs if options.get("by_epoch", True) else view.max_iters)
            defaults = {"optimizer": optimizer, "epoch_length": generation.epoch_length}
            self._schedulers.append(PARAM_SCHEDULERS.build(options, default_args=defaults))
        vars(optimizer)["_global_step"] = 0  # They warn if it has not stepped before them.
        vars(generation.view)["param_schedulers"] = self._schedulers

    def after_train_iter(self, runner: Runner) -> None:
        for scheduler in self._schedulers:
            if not scheduler.by_epoch:
                scheduler.step()

    def after_train_epoch(self, runner: Runner) -> None:
        for scheduler in self._schedulers:
            if scheduler.by_epoch:
                scheduler.step()

    def after_val_epoch(self, runner: Runner) -> None:
        for scheduler in self._schedulers:
            if scheduler.by_epoch and getattr(scheduler, "need_val_args", False):
                scheduler.step(runner.metrics)

    def after_load_checkpoint(self, runner: Runner) -> None:
        """In mmengine's own, the groups have the scheduled values, and those of frozen parameters may be missing."""
        checkpoint = runner.checkpoint
        if "hookline" in checkpoint:
            return
        groups, saved_groups = (
            runner.optimizer.param_groups,
            (checkpoint.get("optimizer") or {}).get("param_groups", ()),
        )
        if len(groups) != len(saved_groups):
            groups = [group for group in groups if any(each.requires_grad for each in group["params"])]
        for scheduler, saved in zip(self._schedulers, checkpoint.get("param_schedulers", ()), strict=False):
            scheduler.load_state_dict({key: saved[key] for key in ("last_step", "_global_step")})
            for group, values in zip(groups, saved_groups, strict=False):
                group[scheduler.param_name] = values[scheduler.param_name]

    def state_dict(self) -> Mapping[str, Any]:
        states = (scheduler.state_dict() for scheduler in self._schedulers)
        return {"schedulers": [{key: value for key, value in each.items() if not callable(value)} for each in states]}

    def load_state_dict(self, state: Any) -> None:
        for scheduler, saved in zip(self._schedulers, state["schedulers"], strict=False):
            scheduler.load_state_dict(saved)


class HostedBackend(LoggerHook):
    """Gives one of the visualizer's backends the lines of our log."""

    priority = "BELOW_NORMAL"

    def __init__(self, generation: MmengineGeneration, unit: Unit, **options: Any) -> None:
        super().__init__(**options)
        self._view = generation.view
        self._backend = self._view.visualizer.get_backend(unit.config.get("name", unit.type.rpartition(".")[2]))

    def on_register(self, runner: Runner) -> None:
        if runner.rank == 0:
            runner.at_start(lambda: self._backend.add_config(self._view.cfg))

    def log(self, runner: Runner, record: _C.LogRecord) -> None:
        rates = {"lr": next(iter(record.lr.values()))} if record.mode == "train" and record.lr else {}
        position = {"epoch": record.epoch, "iter": record.step} if record.mode == "train" else {}
        self._backend.add_scalars(record.values | rates | position, step=record.step)
