"""Recipes for mmengine, and for any toolbox that is built on it."""

import dataclasses
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from hookline._upstream.generation import Generation
from hookline._upstream.mmengine_parts import HostedBackend, HostedEvaluator, HostedSchedulers
from hookline._upstream.mmengine_runner import MmengineRunner
from hookline._upstream.source import names_used_by
from hookline._upstream.units import Unit, Values, add_custom_hook, items_at, listed_units, put, section, typed_dicts
from hookline.errors import Error

REGISTRY_OF = {
    "model": "MODELS",
    "dataset": "DATASETS",
    "transform": "TRANSFORMS",
    "sampler": "DATA_SAMPLERS",
    "metric": "METRICS",
    "evaluator": "EVALUATOR",
    "optimizer": "OPTIMIZERS",
    "constructor": "OPTIM_WRAPPER_CONSTRUCTORS",
    "scheduler": "PARAM_SCHEDULERS",
    "hook": "HOOKS",
    "backend": "VISBACKENDS",
}
# The runner does the work of the first three. The others are built in, unless their type is the user's.
NEVER_HOSTED = ("param_scheduler", "sampler_seed", "runtime_info")
OURS = ("timer", "logger", "checkpoint")
# What a toolbox's training script adds to each loader.
LOADER_DEFAULTS = {
    "mmpretrain": {"pin_memory": True, "persistent_workers": True, "collate_fn": {"type": "default_collate"}}
}


class MmengineGeneration(Generation):
    base = "mmengine"
    view: MmengineRunner
    _schedulers: HostedSchedulers | None = None
    evaluators: tuple[HostedEvaluator, ...] = ()

    def _part(self, name: str) -> str:
        is_test = self.request["tests"] and (self.values.get(f"test_{name}") or not self.values.get(f"val_{name}"))
        return f"test_{name}" if is_test else f"val_{name}"

    def _loader_unit(self, key: str, name: str) -> Iterator[Unit]:
        if given := section(self.values, key):
            yield Unit("loader", key, name, given, str(section(given, "dataset").get("type")), (key,))

    def find_units(self) -> Iterator[Unit]:
        values, tests = self.values, self.request["tests"]
        if model := section(values, "model"):
            yield Unit("model", "model", "model", model, str(model.get("type")), ("model", "data_preprocessor"))
        if not tests:
            yield from self._loader_unit("train_dataloader", "train_dataloader")
        if tests or (self.request["evaluates"] and values.get("val_dataloader") and not values.get("no_validate")):
            yield from self._loader_unit(self._part("dataloader"), "val_dataloader")
            yield from listed_units("metric", values, self._part("evaluator"), "val_evaluator")
        if tests:
            return
        if optimizer := section(values, "optim_wrapper", "optimizer"):
            keys = tuple(
                f"optim_wrapper.{key}" for key in ("optimizer", "constructor", "paramwise_cfg", "paramwise_options")
            )
            yield Unit("optimizer", keys[0], "optimizer", optimizer, str(optimizer.get("type")), keys)
        if types := [str(item.get("type")) for _, item in items_at(values, "param_scheduler")]:
            key = "param_scheduler"
            yield Unit("scheduler", key, key, values[key], ", ".join(types), (key,))
        for name in section(values, "default_hooks"):
            for unit in () if name in NEVER_HOSTED else listed_units("hook", values, f"default_hooks.{name}"):
                yield dataclasses.replace(unit, keys=(f"{unit.key}.type",)) if name in OURS else unit
        yield from listed_units("hook", values, "custom_hooks")
        yield from listed_units("backend", values, "visualizer.vis_backends")

    def groups_parameters(self) -> bool:
        return any(section(self.values, "optim_wrapper").get(key) for key in ("constructor", "paramwise_cfg"))

    def rewrite(self, config: Values) -> None:
        for unit in self.hosted("model"):
            config.update(model=self.model_entry(unit), data_preprocessor=None)
        for unit in self.hosted("loader"):
            size = unit.config.get("batch_size") or section(unit.config, "batch_sampler").get("batch_size") or 1
            config[unit.key] = {"batch_size": size, "dataset": self.dataset_entry(unit)}
            section(config, "env_cfg").pop("mp_cfg", None)
        for unit in self.hosted("metric"):
            put(config, unit.key, self.add_entry("metric", unit, lambda _, unit=unit: self._make_evaluator(unit)))  # type: ignore[misc]
        for unit in self.hosted("optimizer"):
            rest = {
                key: value for key, value in config["optim_wrapper"].items() if not unit.owns(f"optim_wrapper.{key}")
            }
            config["optim_wrapper"] = rest | {"optimizer": self.optimizer_entry(unit)}
        for unit in self.hosted("hook"):
            name = unit.key.removeprefix("default_hooks.")
            if name in OURS:
                config["default_hooks"] |= {name: None, f"hosted_{name}": self.hook_entry(unit)}
            else:
                put(config, unit.key, self.hook_entry(unit))
        for unit in self.hosted("scheduler"):
            config["param_scheduler"] = None
            named = dataclasses.replace(unit, type="ParamSchedulerHook")
            add_custom_hook(config, self.add_entry("hook", named, lambda _: self._make_schedulers()))
        interval = section(self.values, "default_hooks", "logger").get("interval", 10)
        for unit in self.hosted("backend"):
            put(config, unit.key, {"type": "LocalVisBackend"})
            entry = self.add_entry("hook", unit, lambda _, unit=unit: HostedBackend(self, unit, interval=interval))  # type: ignore[misc]
            add_custom_hook(config, entry)
        if self.hosts("hook") and section(config, "visualizer"):
            config["visualizer"] = {"vis_backends": config["visualizer"].get("vis_backends")}
        if self.hosts("model"):
            section(config, "val_cfg").pop("fp16", None)

    def _make_evaluator(self, unit: Unit) -> HostedEvaluator:
        self.evaluators += (HostedEvaluator(self, unit),)
        return self.evaluators[-1]

    def _make_schedulers(self) -> HostedSchedulers:
        self._schedulers = HostedSchedulers(self)
        return self._schedulers

    # Asking the packages.

    def import_packages(self) -> None:
        importlib.import_module("mmengine.runner")
        if self.toolbox:
            self.module("registry")

    def _registry(self, kind: str, scope: str | None = None) -> Any:
        root = getattr(importlib.import_module("mmengine.registry"), REGISTRY_OF[kind])
        return getattr(importlib.import_module(f"{scope or self.package}.registry"), REGISTRY_OF[kind], root)

    def find(self, kind: str, name: str, scope: str | None = None) -> Any:
        prefix = name.partition(".")[0]
        if prefix.startswith("mm") and prefix != name:
            importlib.import_module(prefix)  # So that a missing one is named.
        found = self._registry(kind, scope).get(name)
        return found if callable(found) else self.find("evaluator", name, scope) if kind == "metric" else None

    def names(self, kind: str) -> Iterable[str]:
        registry = self._registry(kind)
        return [*registry.module_dict, *(registry.parent.module_dict if registry.parent else ())]

    def as_checked(self, unit: Unit) -> Unit:
        constructor = section(self.values, "optim_wrapper").get("constructor")
        if unit.kind == "optimizer" and constructor and not self.find("constructor", constructor):
            return Unit("constructor", "optim_wrapper.constructor", "", {"type": constructor}, constructor, ())  # type: ignore[arg-type]
        return unit

    # Building.

    def config_class(self) -> Any:
        return importlib.import_module("mmengine.config").ConfigDict

    def set_up(self) -> MmengineRunner:
        self.limit_opencv_threads(section(self.values, "env_cfg", "mp_cfg").get("opencv_num_threads", 0))
        view = MmengineRunner(self)
        view.evaluators = list(self.evaluators)
        if self.hosts("hook") or self.hosts("backend"):
            _ = view.visualizer  # Hooks ask for the current one as they are built.
        return view

    def build_model(self) -> nn.Module:
        options = self.config_of(self.values["model"])
        if section(self.values, "data_preprocessor"):
            options.setdefault("data_preprocessor", self.config_of(self.values["data_preprocessor"]))
        model: nn.Module = self._registry("model").build(options)
        if not self.request["tests"]:
            if "max_iters" in section(self.values, "train_cfg"):  # That loop starts its first pass as it is built.
                self.draw_base_seed("train_dataloader")
            getattr(model, "init_weights", tuple)()
        return model

    def build_dataset(self, unit: Unit, is_val_phase: bool) -> Any:
        dataset = self._registry("dataset").build(self.config_of(unit.config["dataset"]))
        getattr(dataset, "full_init", tuple)()
        if unit.is_for_training and hasattr(dataset, "metainfo"):
            self.meta["dataset_meta"] = dataset.metainfo
        return dataset

    def loader_options(self, name: str) -> Values:
        given: Values = next((unit.config for unit in self.units if unit.name == name), {})
        options = LOADER_DEFAULTS.get(self.package, {}) | given
        return options | {"persistent_workers": bool(options.get("persistent_workers") and options.get("num_workers"))}

    def build_loader(self, unit: Unit, dataset: Any, seed: int, is_val_phase: bool) -> DataLoader[Any]:
        from mmengine.runner import Runner

        options = self.config_of(self.loader_options(unit.name))
        options.setdefault("sampler", {"type": "DefaultSampler", "shuffle": unit.is_for_training})
        method = section(self.values, "env_cfg", "mp_cfg").get("mp_start_method")
        if method and options.get("num_workers"):
            options.setdefault("multiprocessing_context", method)
        options["dataset"] = _Uncopied(dataset)
        differs = section(self.values, "randomness").get("diff_rank_seed", False)
        return Runner.build_dataloader(options, seed, differs)  # type: ignore[no-any-return]

    def attach(self, epoch_length: int) -> None:
        self.epoch_length = epoch_length
        for each in self.evaluators:
            _ = each.evaluator  # Now, and not after the first epoch, if it is to fail.
        if self._schedulers:
            self._schedulers.build()
        super().attach(epoch_length)

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        from mmengine.optim import build_optim_wrapper

        given = self.values["optim_wrapper"]
        options = {key: given[key] for key in ("optimizer", "constructor", "paramwise_cfg", "_scope_") if key in given}
        return build_optim_wrapper(model, self.config_of(options | {"type": "OptimWrapper"})).optimizer  # type: ignore[no-any-return]

    def build_hook(self, unit: Unit, options: Any) -> Any:
        hook = self._registry("hook").build(options)
        if "log_processor" in names_used_by(hook.__class__) and not self.hosts("IterTimerHook"):
            self.view.register_hook(self.find("hook", "IterTimerHook")())
        return hook

    # Running.

    def before_train_pass(self) -> None:
        if self.runner.is_epoch_based or self.runner.iter > 0:
            self.draw_base_seed("train_dataloader")

    def train_step(self, model: Any, batch: Any) -> tuple[Tensor, Values]:
        wrapper = self.view.optim_wrapper
        log_vars = model.train_step(batch, optim_wrapper=wrapper)
        losses, wrapper.losses = wrapper.losses, []
        if len(losses) != 1:
            raise Error(
                f"train_step has called update_params {len(losses)} times; the engine updates once for each batch"
            )
        return losses[0], log_vars

    def test_step(self, model: Any, batch: Any) -> Any:
        step = model.test_step if self.request["tests"] else model.val_step
        if self.request["tests"] or section(self.values, "val_cfg").get("fp16") or self.runner.opt_level > "O1":
            return step(batch)
        with torch.autocast(self.runner.device.type, enabled=False):
            return step(batch)

    def test_pipeline(self) -> list[Any]:
        dataset = self.config_of(self.loader_options("val_dataloader"))["dataset"]
        pipeline = next(each["pipeline"] for _, each in typed_dicts(dataset, "") if each.get("pipeline"))
        return [step for step in pipeline if "Annotations" not in step["type"]]

    def batch_for_image(self, file: str) -> Any:
        from mmengine.dataset import Compose
        from mmengine.registry import FUNCTIONS

        options = self.config_of(self.loader_options("val_dataloader"))
        steps = self.test_pipeline()
        if not any(step["type"].startswith("LoadImage") for step in steps):
            steps.insert(0, {"type": "LoadImageFromFile"})
        sample = Compose(steps)({"img_path": file, "img_id": 0})
        return FUNCTIONS.get(options.get("collate_fn", {}).get("type", "pseudo_collate"))([sample])

    # A classifier's batches and results.

    @staticmethod
    def to_fields(batch: Any) -> dict[str, Tensor]:
        inputs, samples = batch["inputs"], batch["data_samples"]
        fields = {"inputs": inputs if isinstance(inputs, Tensor) else torch.stack(inputs)}
        if all(getattr(sample, "gt_label", torch.empty(0)).numel() == 1 for sample in samples):
            fields["labels"] = torch.cat([sample.gt_label for sample in samples])
        return fields

    def from_fields(self, fields: Values) -> Any:
        samples = [self.module("structures").DataSample() for _ in range(len(fields["inputs"]))]
        for sample, label in zip(samples, fields.get("labels", ()), strict=False):
            sample.set_gt_label(label.reshape(-1))
        return {"inputs": fields["inputs"], "data_samples": samples}

    def to_scores(self, results: Any) -> Tensor:
        return torch.stack([sample.pred_score for sample in results])

    def from_scores(self, scores: Tensor, batch: Any) -> Any:
        pairs = zip(batch["data_samples"], scores, strict=True)
        return [sample.set_pred_score(row).set_pred_label(row.argmax(0, keepdim=True)) for sample, row in pairs]


class _Uncopied:
    """Becomes the dataset itself when it is copied, so that the loader has the one that hooks change."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __deepcopy__(self, memo: object) -> Any:
        return self._dataset
