"""A Runner's keywords and loaders as a config, in the dialect that the rest of it has."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from hookline import _C
from hookline._data import Batches
from hookline._objects import Objects
from hookline.errors import ConfigError

ORIGIN = "Runner()"
OF_MMENGINE = {"optim_wrapper", "param_scheduler", "default_hooks", "randomness", "train_dataloader"}
Setting = tuple[str, Any]


@dataclass
class Keywords:
    config: dict[str, Any]
    max_epochs: int | None
    max_iters: int | None
    loss_weight_from: str | None
    metrics: Any
    resume: bool | str | os.PathLike[str] | None
    base: str | os.PathLike[str] | Mapping[str, Any] | None = None
    overrides: dict[str, Any] = field(default_factory=dict)

    def to_config(self, objects: Objects, train: Iterable[Any] | None, val: Iterable[Any] | None) -> _C.Config:
        if isinstance(self.base, str | os.PathLike):
            config = _C.Config.load(os.path.expanduser(self.base))
        else:
            config = _C.Config(objects.to_names(self.base or {}), ORIGIN if self.base is None else "config")

        def apply(settings: Iterable[Setting], origin: str) -> None:
            for key, value in settings:
                path = tuple(part for part in key.split(".") if not part.isdigit())
                config.set(key, objects.to_names(value, path), origin)

        apply(self.overrides.items(), "cfg_options")
        keywords = dict(self.config)
        if "optimizer" in keywords and (config.dialect() == "mmengine" or keywords.keys() & OF_MMENGINE):
            keywords["optim_wrapper.optimizer"] = keywords.pop("optimizer")
        apply(keywords.items(), ORIGIN)
        values, is_mmengine = config.values(), config.dialect() == "mmengine"
        apply(self._length(values, is_mmengine), ORIGIN)
        apply(self._data(values, is_mmengine, train, val), ORIGIN)
        apply(self._others(), ORIGIN)
        if self.base is None and not is_mmengine:
            apply(self._defaults(config.values()), ORIGIN)
        return config

    def _length(self, values: dict[str, Any], is_mmengine: bool) -> Iterator[Setting]:
        lengths = {key: count for key in ("max_epochs", "max_iters") if (count := getattr(self, key)) is not None}
        is_missing = not lengths and self.base is None and not values.keys() & {"runner", "total_epochs", "train_cfg"}
        if len(lengths) > 1 or is_missing:
            raise ConfigError(f"{ORIGIN}: give the length of the run as one of max_epochs and max_iters")
        by_epoch = "max_epochs" in lengths
        if lengths and is_mmengine:
            validation = {
                key: value for key, value in (values.get("train_cfg") or {}).items() if key.startswith("val_")
            }
            yield "train_cfg", validation | lengths | {"by_epoch": by_epoch}
        elif lengths:
            yield "runner", lengths | {"type": "EpochBasedRunner" if by_epoch else "IterBasedRunner"}
            if "total_epochs" in values:
                yield "total_epochs", None

    def _data(
        self, values: dict[str, Any], is_mmengine: bool, train: Iterable[Any] | None, val: Iterable[Any] | None
    ) -> Iterator[Setting]:
        if train is None and self.base is None and not values.keys() & {"data", "train_dataloader"}:
            raise ConfigError("run() needs a loader to train on")
        for part, loader in ("train", train), ("val", val):
            if loader is None:
                continue
            size = (
                getattr(loader, "batch_size", None)
                or getattr(getattr(loader, "batch_sampler", None), "batch_size", None)
                or 1
            )
            if is_mmengine:
                yield f"{part}_dataloader", {"batch_size": size, "dataset": Batches(loader)}
            else:
                yield f"data.{part}", Batches(loader)
                yield f"data.{part}_dataloader", {"samples_per_gpu": size, "batch_sampler": None, "collate_fn": None}
        if self.metrics is not None:
            if val is None and not values.get("val_dataloader") and not (values.get("data") or {}).get("val"):
                raise ConfigError("metrics need a validation loader; pass one to run()")
            metrics = list(self.metrics) if isinstance(self.metrics, list | tuple) else [self.metrics]
            yield "val_evaluator" if is_mmengine else "evaluation.metric", metrics
        elif val is not None and is_mmengine and "val_evaluator" not in values:
            yield "val_evaluator", []
        elif (
            val is not None
            and not is_mmengine
            and "eval_pipelines" not in values
            and "metric" not in (values.get("evaluation") or {})
        ):
            yield "evaluation.metric", []

    def _others(self) -> Iterator[Setting]:
        if self.loss_weight_from is not None:
            yield "model.loss_weight_from", self.loss_weight_from
        if self.resume:
            yield "auto_resume", self.resume is True
        if self.resume and self.resume is not True:
            yield "resume_from", self.resume

    @staticmethod
    def _defaults(values: dict[str, Any]) -> Iterator[Setting]:
        """Where mmcv's own would leave a short run without a line in the log, or validate after every iteration."""
        if "log_config" not in values:
            yield "log_config", {"ignore_last": False}
        max_iters, evaluation = (values.get("runner") or {}).get("max_iters"), values.get("evaluation")
        if max_iters and evaluation is not None and "interval" not in evaluation:
            yield "evaluation.interval", 1000
            yield "evaluation.at_end", evaluation.get("at_end", True)
