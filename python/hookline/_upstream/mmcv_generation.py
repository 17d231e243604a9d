"""Recipes for mmcv 1.x, and for any toolbox that is built on it."""

import dataclasses
import functools
import importlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DataLoader

from hookline._upstream.generation import Generation, call_with_known
from hookline._upstream.mmcv_parts import DatasetMetric, OneBatch, follow_autocast
from hookline._upstream.mmcv_runner import MmcvRunner, unwrapped, wrapped
from hookline._upstream.units import Unit, Values, listed_units, put, section, typed_dicts

PARTS = ("train", "val", "test")
OF_PARTS = (*PARTS, *(f"{part}_dataloader" for part in PARTS))
# The keys of `evaluation` that say when. The rest say what, and are the dataset's.
WHEN = ("interval", "start", "initial", "by_epoch", "at_end", "dynamic_intervals", "save_best", "rule")
OF_EVAL_HOOK = ("gpu_collect", "tmpdir", "broadcast_bn_buffer", "key_indicator", "visualization_config")
OF_TEST_FUNCTION = ("pre_eval", "efficient_test")
# A loader's options, which a recipe may keep among its dataset's.
INLINE = ("samples_per_gpu", "imgs_per_gpu", "workers_per_gpu", "shuffle")
BATCH_SIZES = ("imgs_per_gpu", "videos_per_gpu", "samples_per_gpu")
# What a toolbox's training script gives its loaders, for training and for evaluation.
SCRIPT_DEFAULTS: dict[str, tuple[Values, Values]] = {
    "mmseg": ({"drop_last": True}, {"samples_per_gpu": 1}),
    "mmdet": ({}, {"samples_per_gpu": 1, "persistent_workers": False}),
    "mmpose": ({}, {"samples_per_gpu": 1}),
    "easycv": ({"drop_last": True}, {"persistent_workers": False, "use_repeated_augment_sampler": False}),
}
MODEL_BUILDERS = ("model", "classifier", "segmentor", "detector", "posenet", "algorithm")
MODULES_OF = {
    "model": ("models", "models.builder"),
    "dataset": ("datasets", "datasets.builder"),
    "transform": ("datasets", "datasets.builder"),
    "sampler": ("datasets", "datasets.builder"),
}
SCHEDULES = {"lr_config": ("LrUpdaterHook", "VERY_HIGH"), "momentum_config": ("MomentumUpdaterHook", "HIGH")}


class MmcvGeneration(Generation):
    base = "mmcv"
    view: MmcvRunner
    label_key = "gt_label"
    _follows_autocast = False

    def _shared_keys(self) -> tuple[str, ...]:
        return tuple(f"data.{key}" for key in section(self.values, "data") if key not in OF_PARTS)

    def _loader_unit(self, part: str, name: str, *other_keys: str) -> Iterator[Unit]:
        if given := section(self.values, "data").get(part):
            first = next((options["type"] for _, options in typed_dicts(given, "")), "None")
            keys = f"data.{part}", f"data.{part}_dataloader", *self._shared_keys(), *other_keys
            yield Unit("loader", f"data.{part}", name, given, first, keys)

    def _val_units(self) -> Iterator[Unit]:
        """A dataset scores its own results, so the two are hosted together."""
        part = "test" if self.request["tests"] and section(self.values, "data").get("test") else "val"
        scoring = (f"evaluation.{key}" for key in ("metric", *section(self.values, "evaluation")) if key not in WHEN)
        yield from self._loader_unit(part, "val_dataloader", *scoring)

    def find_units(self) -> Iterator[Unit]:
        values, tests = self.values, self.request["tests"]
        if model := section(values, "model"):
            yield Unit("model", "model", "model", model, str(model.get("type")), ("model",))
        if not tests:
            yield from self._loader_unit("train", "train_dataloader", "sampler")
        if tests or self._has_val_phase() or (self.request["evaluates"] and not values.get("no_validate")):
            yield from self._val_units()
        if tests:
            return
        if "type" in (optimizer := section(values, "optimizer")):
            yield Unit("optimizer", "optimizer", "optimizer", optimizer, str(optimizer["type"]), ("optimizer",))
        for key, (suffix, _) in SCHEDULES.items():
            if isinstance(policy := section(values, key).get("policy"), str):
                name = (policy.title() if policy.islower() else policy) + suffix
                options = {each: value for each, value in values[key].items() if each != "policy"} | {"type": name}
                yield Unit("hook", key, key, options, name, (key,))
        if "type" in section(values, "optimizer_config"):
            for unit in listed_units("hook", values, "optimizer_config", "optimizer_config"):
                yield dataclasses.replace(unit, keys=("optimizer_config.type",))
        yield from listed_units("hook", values, "log_config.hooks")
        yield from listed_units("hook", values, "custom_hooks")

    def _has_val_phase(self) -> bool:
        return "'val'" in repr(self.values.get("workflow"))

    def _is_iter_based(self) -> bool:
        runner = section(self.values, "runner")
        return runner.get("type") == "IterBasedRunner" if runner else "total_iters" in self.values

    def groups_parameters(self) -> bool:
        return any(section(self.values, "optimizer").get(key) for key in ("constructor", "paramwise_cfg"))

    def needs_scores(self) -> bool:
        return self.val_pass is None and not self.request["predicts"]

    @functools.cached_property
    def has_builtin_consumer(self) -> bool:
        return self.toolbox is not None and not self.hosts("model")

    def rewrite(self, config: Values) -> None:
        for unit in self.hosted("model"):
            config.update(model=self.model_entry(unit), dialect=self.dialect())
            if "total_iters" in config and not config.get("runner"):
                config["runner"] = {"type": "IterBasedRunner", "max_iters": config["total_iters"]}
        loaders = [unit for unit in self.units if unit.kind == "loader"]
        if loaders and all(unit.reasons for unit in loaders):
            config["data"] = {}
        for unit in self.hosted("loader"):
            self._rewrite_loader(config, unit)
        for unit in self.hosted("optimizer"):
            config["optimizer"] = self.optimizer_entry(unit)
        for unit in self.hosted("hook"):
            priority = {"optimizer_config": "ABOVE_NORMAL", "log_config": "VERY_LOW"}.get(unit.key.partition(".")[0])
            if unit.key in SCHEDULES:
                config[unit.key] = self.hook_entry(unit, SCHEDULES[unit.key][1]) | {"by_epoch": False}
            else:
                put(config, unit.key, self.hook_entry(unit, priority))

    def dialect(self) -> str:
        return "mmcv"

    def _sized_entry(self, unit: Unit) -> Values:
        options = self._script_options(unit)
        return self.dataset_entry(unit) | {"imgs_per_gpu": options.get("samples_per_gpu", 1)}

    def _rewrite_loader(self, config: Values, unit: Unit) -> None:
        put(config, unit.key, self._sized_entry(unit))
        config["data"].pop(f"{unit.key.removeprefix('data.')}_dataloader", None)
        if unit.is_for_training:
            config.pop("sampler", None)
            # A val phase's dataset is given training's pipeline, and so learns what it is for.
            config["data"]["train"]["pipeline"] = "training's"
        else:
            when = {key: value for key, value in section(config, "evaluation").items() if key in WHEN}
            config["evaluation"] = when | {"metric": self.metric_entry(unit)}

    def metric_entry(self, unit: Unit) -> Values:
        return self.add_entry("metric", unit, lambda _: DatasetMetric(self, unit))

    # Asking the packages.

    def import_packages(self) -> None:
        importlib.import_module("mmcv.runner")
        for name in ("models", "datasets", "apis") if self.toolbox else ():
            self.module(name)

    def needs(self) -> Iterator[tuple[str, str]]:
        yield from super().needs()
        if self._has_val_phase() and self.hosts("loader"):
            yield "loader", "a val phase has training's pipeline"

    def _registries(self, kind: str) -> list[Any]:
        runner, cnn = importlib.import_module("mmcv.runner"), importlib.import_module("mmcv.cnn")
        if kind not in MODULES_OF:
            return [{"hook": runner.HOOKS, "optimizer": runner.OPTIMIZERS}.get(kind, runner.OPTIMIZER_BUILDERS)]
        modules = [self.module(name) for name in MODULES_OF[kind] if self.toolbox]
        modules += [cnn, cnn.bricks.registry] if kind == "model" else []
        return [each for module in modules for each in vars(module).values() if hasattr(type(each), "module_dict")]

    def find(self, kind: str, name: str, scope: str | None = None) -> Any:
        prefix, _, rest = name.rpartition(".")
        if prefix.startswith("mm") and kind == "model":
            return importlib.import_module(f"{prefix}.models.builder").MODELS.get(rest)
        return next((found for registry in self._registries(kind) if (found := registry.get(name))), None)

    def names(self, kind: str) -> Iterable[str]:
        return [name for registry in self._registries(kind) for name in registry.module_dict]

    # Building.

    def config_class(self) -> Any:
        return importlib.import_module("mmcv.utils").ConfigDict

    def set_up(self) -> MmcvRunner:
        self.limit_opencv_threads(self.values.get("opencv_num_threads", 0))
        return MmcvRunner(self)

    def build_model(self) -> nn.Module:
        options = self.config_of(self.values["model"])
        if not self.toolbox:
            model: nn.Module = importlib.import_module("mmcv.cnn").MODELS.build(options)
        else:
            if self.request["tests"] and "pretrained" in options:
                options["pretrained"] = None
            builders = (getattr(self.module("models.builder"), f"build_{name}", None) for name in MODEL_BUILDERS)
            outer = self.config_of({key: self.values.get(key) or None for key in ("train_cfg", "test_cfg")})
            model = call_with_known(next(filter(None, builders)), options, **outer)
        if not self.request["tests"]:
            self.init_weights(model)
        return model

    def init_weights(self, model: nn.Module) -> None:
        getattr(model, "init_weights", tuple)()

    def _dataset_options(self, unit: Unit) -> Any:
        options = self.config_of({"dataset": unit.config})["dataset"]
        for each in options if isinstance(options, list | tuple) else [options]:
            for key in INLINE:
                each.pop(key, None)
        return options

    def build_dataset(self, unit: Unit, is_val_phase: bool) -> Any:
        options, datasets = self._dataset_options(unit), self.module("datasets")
        if is_val_phase:
            training = typed_dicts(self.config_of(self.values["data"])["train"], "")
            options["pipeline"] = next(each["pipeline"] for _, each in training if "pipeline" in each)
        is_evaluated = not unit.is_for_training and not is_val_phase
        pads = getattr(datasets, "replace_ImageToTensor", None)
        if is_evaluated and pads and self._script_options(unit)["samples_per_gpu"] > 1 and "pipeline" in options:
            options["pipeline"] = pads(options["pipeline"])
        dataset = datasets.build_dataset(options, self.test_arguments() if is_evaluated else None)
        if unit.is_for_training:
            self.meta |= {key: found for key in ("CLASSES", "PALETTE") if (found := getattr(dataset, key, None))}
        if self.model and (unit.is_for_training or self.request["tests"]):
            vars(self.model.module)["CLASSES"] = getattr(dataset, "CLASSES", None)
        return dataset

    def test_arguments(self) -> Values | None:
        return {"test_mode": True}

    def _script_options(self, unit: Unit, is_val_phase: bool = False) -> Values:
        """With the batch size as `samples_per_gpu`, whatever the toolbox calls it."""
        data, (of_training, of_evaluation) = section(self.values, "data"), SCRIPT_DEFAULTS.get(self.package, ({}, {}))
        shared = {key: value for key, value in data.items() if key not in OF_PARTS}
        part = "train" if is_val_phase else unit.key.rpartition(".")[2]
        inline = {key: value for key, value in section(unit.config).items() if key in INLINE}
        own = [section(data, f"{part}_dataloader"), inline]
        if part == "train":
            layers = [of_training, {"sampler_cfg": self.values.get("sampler")}, shared, *own]
        else:
            layers = [shared, {"shuffle": False, "drop_last": False}, of_evaluation, *own]
        options: Values = {"samples_per_gpu": 2, "workers_per_gpu": 2}
        for layer in layers:
            options |= {"samples_per_gpu" if key in BATCH_SIZES else key: value for key, value in layer.items()}
        return options

    def loader_options(self, name: str) -> Values:
        unit = next((unit for unit in self.units if unit.name == name), None)
        return self._loader_arguments(unit, False) if unit and self.toolbox else {}

    def _loader_arguments(self, unit: Unit, is_val_phase: bool) -> Values:
        known = inspect.signature(self.module("datasets").build_dataloader).parameters
        options = self._script_options(unit, is_val_phase)
        size = options.pop("samples_per_gpu")
        options[next(name for name in BATCH_SIZES if name in known)] = size
        if "collate_hooks" in known and unit.is_for_training:
            options["collate_hooks"] = options.get("train_collate_hooks")
        if "runner_type" in known and (unit.is_for_training or is_val_phase) and self._is_iter_based():
            options["runner_type"] = "IterBasedRunner"
        if "persistent_workers" in known:
            is_kept = options.get("persistent_workers", known["persistent_workers"].default)
            options["persistent_workers"] = bool(is_kept and options["workers_per_gpu"])
        of_torch = inspect.signature(DataLoader).parameters
        return {key: value for key, value in options.items() if key in known or key in of_torch}

    def build_loader(self, unit: Unit, dataset: Any, seed: int, is_val_phase: bool) -> DataLoader[Any]:
        options = self.config_of(self._loader_arguments(unit, is_val_phase))
        is_job = dist.is_initialized() and dist.get_world_size() > 1
        # The seed is the same on all ranks already, and upstream would share it through a GPU.
        loaded = [module for name, module in list(sys.modules.items()) if name.startswith(f"{self.package}.datasets")]
        with ExitStack() as patches:
            for module in (module for module in loaded if hasattr(module, "sync_random_seed")):
                patches.enter_context(mock.patch.object(module, "sync_random_seed", lambda *_, **__: seed))
            return self.module("datasets").build_dataloader(dataset, dist=is_job, seed=seed, **options)  # type: ignore[no-any-return]

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        owners = (*([self.module("core")] if self.toolbox else []), importlib.import_module("mmcv.runner"))
        build = next(owner.build_optimizer for owner in owners if hasattr(owner, "build_optimizer"))
        return build(model, self.config_of(self.values["optimizer"]))  # type: ignore[no-any-return]

    def build_hook(self, unit: Unit, options: Any) -> Any:
        if unit.key.startswith("log_config"):
            options.setdefault("interval", section(self.values, "log_config").get("interval", 50))
        if self._is_iter_based() and unit.key.startswith(("log_config", "lr_config")):
            options.setdefault("by_epoch", False)
        return self.find("hook", options.pop("type"))(**options)

    # Running.

    def _prepare(self, model: nn.Module) -> torch.device:
        device = next(model.parameters()).device
        if not self._follows_autocast and torch.is_autocast_enabled(device.type):
            self._follows_autocast = True
            follow_autocast(model, device.type, self)
        return device

    def train_step(self, model: Any, batch: Any) -> tuple[Tensor, Values]:
        step = model.train_step if torch.is_grad_enabled() or model.training else model.val_step
        outputs = step(unwrapped(batch, self._prepare(model)), self.view.optimizer)
        return outputs["loss"], outputs.get("log_vars", {})

    def scoring_options(self, unit: Unit) -> Values:
        given = section(self.values, "evaluation")
        return {key: value for key, value in given.items() if key not in WHEN and key not in OF_EVAL_HOOK}

    @functools.cached_property
    def _wrapped_model(self) -> nn.Module:
        assert self.model
        return wrapped(self.model.module)

    def test_step(self, model: Any, batch: Any) -> Any:
        self._prepare(model)
        own = self.val_pass
        options = self.scoring_options(own.unit) if own else {}
        test = (self.module("apis") if self.toolbox else importlib.import_module("mmcv.engine")).single_gpu_test
        loader = OneBatch(batch, own.dataset if own else [None], own.indices if own else [0])
        # It would draw a progress bar for each batch.
        with mock.patch("mmcv.ProgressBar", _NoProgressBar), mock.patch.dict(test.__globals__, print=_skip):
            return call_with_known(test, self._wrapped_model, loader, pre_eval=options.get("pre_eval", False))

    def evaluate(self, unit: Unit, dataset: Any, results: Any) -> Any:
        options = {key: value for key, value in self.scoring_options(unit).items() if key not in OF_TEST_FUNCTION}
        return dataset.evaluate(results, logger=self.view.logger, **self.config_of(options))

    def test_pipeline(self) -> list[Any]:
        [unit] = self.hosted("loader")[:1]
        datasets = typed_dicts(self._dataset_options(unit), "")
        pipeline = next(each["pipeline"] for _, each in datasets if each.get("pipeline"))
        steps = [step for step in pipeline if "Annotations" not in step["type"]]
        for _, step in typed_dicts(steps, ""):
            if "keys" in step:
                step["keys"] = [key for key in step["keys"] if not key.startswith("gt_")]
        return steps

    def batch_for_image(self, file: str) -> Any:
        steps = self.test_pipeline()
        if not any(step["type"].startswith("LoadImage") for step in steps):
            steps.insert(0, {"type": "LoadImageFromFile"})
        sample = self.module("datasets.pipelines").Compose(steps)({"img_info": {"filename": file}, "img_prefix": None})
        return importlib.import_module("mmcv.parallel").collate([sample], samples_per_gpu=1)

    # A classifier's batches and results.

    @staticmethod
    def to_fields(batch: Any) -> dict[str, Tensor]:
        names = {"img": "inputs", "gt_label": "labels", "gt_labels": "labels"}
        fields = {names[key]: value for key, value in unwrapped(batch, torch.device("cpu")).items() if key in names}
        return fields | {key: fields[key].squeeze(-1) for key in fields.keys() & {"labels"} if fields[key].dim() > 1}

    def from_fields(self, fields: Values) -> Any:
        has_labels = "labels" in fields and (self.label_key == "gt_labels" or self._computes_losses())
        return {"img": fields["inputs"]} | ({self.label_key: fields["labels"]} if has_labels else {})

    def _computes_losses(self) -> bool:
        return not self.request["tests"] and not self.runner.is_evaluating

    def to_scores(self, results: Any) -> Tensor:
        return torch.from_numpy(np.stack(results))

    def from_scores(self, scores: Tensor, batch: Any) -> Any:
        return list(scores.cpu().numpy())


class _NoProgressBar:
    def __init__(self, *_: object) -> None:
        self.update = _skip


def _skip(*_: object, **__: object) -> None:
    pass
