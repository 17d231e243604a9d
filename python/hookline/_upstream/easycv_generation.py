"""Where EasyCV departs from the toolboxes of mmcv 1.x."""

import contextlib
import dataclasses
import importlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch._C._distributed_c10d import HashStore
from torch.overrides import TorchFunctionMode

from hookline._upstream.mmcv_generation import OF_EVAL_HOOK, WHEN, MmcvGeneration
from hookline._upstream.mmcv_runner import MmcvRunner
from hookline._upstream.units import Unit, Values, add_custom_hook, items_at, put, section, typed_dicts


class OnCpu(TorchFunctionMode):
    """EasyCV takes a GPU for granted."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.cuda:
            return args[0]
        if function is Tensor.to and isinstance(args[-1], str | torch.device) and str(args[-1]).startswith("cuda"):
            args = (*args[:-1], "cpu")
        if function is F.binary_cross_entropy_with_logits:  # Its focal loss for a CPU has integer targets.
            args = (args[0], args[1].to(args[0].dtype), *args[2:])
        if kwargs and str(kwargs.get("device")).startswith("cuda"):
            kwargs = kwargs | {"device": "cpu"}
        return function(*args, **(kwargs or {}))


class EasycvGeneration(MmcvGeneration):
    label_key = "gt_labels"
    _has_adapted = False

    def required_packages(self) -> list[str]:
        # Without the last, importing EasyCV runs pip.
        return [*super().required_packages(), *(["cityscapesscripts"] if self.toolbox else [])]

    def _val_units(self) -> Iterator[Unit]:
        for key, pipeline in items_at(self.values, "eval_pipelines"):
            data = section(pipeline, "data") or section(self.values, "data", "val")
            keys = key, "data.val", "data.val_dataloader", "data.test", "data.test_dataloader", *self._shared_keys()
            yield Unit("loader", f"{key}.data", "val_dataloader", data, str(data.get("type")), keys)

    def _pipeline_of(self, unit: Unit) -> Values:
        return dict(items_at(self.values, "eval_pipelines"))[unit.key.removesuffix(".data")]

    def as_checked(self, unit: Unit) -> Unit:
        if unit.name != "val_dataloader":
            return unit
        pipeline = self._pipeline_of(unit) | {"data": unit.config}
        return dataclasses.replace(unit, key=unit.key.removesuffix(".data"), config=pipeline)

    def dialect(self) -> str:
        return "easycv"

    def groups_parameters(self) -> bool:
        keys = "constructor", "paramwise_options", "set_var_bias_nowd", "trans_weight_decay_set"
        return any(section(self.values, "optimizer").get(key) for key in keys)

    def _rewrite_loader(self, config: Values, unit: Unit) -> None:
        if unit.is_for_training:
            return super()._rewrite_loader(config, unit)
        pipeline = {"data": self._sized_entry(unit), "evaluators": [self.metric_entry(unit)]}
        put(config, unit.key.removesuffix(".data"), pipeline)
        config["eval_config"] = {key: value for key, value in section(config, "eval_config").items() if key in WHEN}
        for hook in () if self.request["tests"] else self._best_checkpoint_hooks(unit):
            add_custom_hook(config, hook)

    def _best_checkpoint_hooks(self, unit: Unit) -> Iterator[Values]:
        """One for each score that a pipeline's first evaluator names."""
        evaluator = next((item for _, item in items_at(self._pipeline_of(unit), "evaluators")), None)
        if evaluator is None or self.find("metric", evaluator["type"]) is None:
            return
        known = self.module("core.evaluation.metric_registry").METRICS.get(evaluator["type"])
        names = self.module("utils.eval_utils").generate_best_metric_name(
            evaluator["type"], evaluator.get("dataset_name"), evaluator.get("metric_names", known["metric_name"])
        )
        ways = [*evaluator.get("metric_type", known["metric_cmp_op"]), *["max"] * len(names)]
        for name, way in zip(names, ways, strict=False):
            rule, file = "less" if way == "min" else "greater", f"{name.replace('/', '_')}_best.pth"
            yield {"type": "BestCheckpointHook", "name": name, "save_best": name, "filename": file, "rule": rule}

    # Asking the packages.

    def import_packages(self) -> None:
        super().import_packages()
        if self.toolbox and self.values.get("mmlab_modules") and not self._has_adapted:
            self._has_adapted = True
            config = importlib.import_module("mmcv").Config(self.config_of(self.values))
            self.module("utils.mmlab_utils").dynamic_adapt_for_mmlab(config)

    def needs(self) -> Iterator[tuple[str, str]]:
        name = str(section(self.values, "model").get("type"))
        if self.hosts("model") and (name == "YOLOX" or hasattr(self.find("model", name), "get_params_groups")):
            yield "optimizer", "EasyCV groups this model's parameters in a way of its own"
        yield from super().needs()

    def _registries(self, kind: str) -> list[Any]:
        if self.toolbox and kind == "metric":
            return [self.module("core.evaluation.builder").EVALUATORS]
        if self.toolbox and kind == "hook":
            return [self.module("hooks.registry").HOOKS, *super()._registries(kind)]
        return super()._registries(kind)

    def find(self, kind: str, name: str, scope: str | None = None) -> Any:
        if self.toolbox and kind == "optimizer":
            return getattr(self.module("core.optimizer"), name, None)
        found = super().find(kind, name, scope)
        is_borrowed = found is None and kind == "model" and self.values.get("mmlab_modules")
        return super().find(kind, f"mmdet.{name}") if is_borrowed else found

    # Building.

    def set_up(self) -> MmcvRunner:
        if self.hosts("model") and not dist.is_initialized():  # Its self-supervised models need a job.
            dist.init_process_group("gloo", store=HashStore(), rank=0, world_size=1)
            self.cleanup.callback(dist.destroy_process_group)
        return super().set_up()

    def in_upstream(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext() if torch.cuda.is_available() else OnCpu()

    def build_model(self) -> nn.Module:
        with self.in_upstream():
            return super().build_model()

    def init_weights(self, model: nn.Module) -> None:
        """Its constructors do."""

    def test_arguments(self) -> Values | None:
        return None

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        is_yolox = self.values["model"]["type"] == "YOLOX"
        build = self.module("apis.train_misc").build_yolo_optimizer if is_yolox else self.module("apis").build_optimizer
        return build(model, self.config_of(self.values["optimizer"]))  # type: ignore[no-any-return]

    def build_hook(self, unit: Unit, options: Any) -> Any:
        if self.toolbox and self.module("hooks.registry").HOOKS.get(options["type"]):
            options.setdefault("dist_mode", dist.is_initialized() and dist.get_world_size() > 1)
        return super().build_hook(unit, options)

    # Running.

    def scoring_options(self, unit: Unit) -> Values:
        given = section(self.values, "eval_config")
        return {key: value for key, value in given.items() if key not in WHEN and key not in OF_EVAL_HOOK}

    def evaluate(self, unit: Unit, dataset: Any, results: Any) -> Any:
        given = [self.config_of(item) for _, item in items_at(self._pipeline_of(unit), "evaluators")]
        for options in given:
            options.pop("metric_type", None)
            known = self.module("core.evaluation.metric_registry").METRICS.get(options["type"])
            options.setdefault("metric_names", known["metric_name"])
        evaluators = self.module("core.evaluation.builder").build_evaluator(given)
        options = self.config_of(self.scoring_options(unit))
        return dataset.evaluate(results, logger=self.view.logger, evaluators=evaluators, **options)

    def batch_for_image(self, file: str) -> Any:
        from PIL import Image

        classifies = any(each["type"] == "ClsDataset" for _, each in typed_dicts(self.hosted("loader")[0].config, ""))
        image = self.module("file.image").load_image(file, "RGB" if classifies else "BGR")
        shapes = dict.fromkeys(("img_shape", "ori_shape", "ori_img_shape"), image.shape)
        sample = {"img": Image.fromarray(image) if classifies else image, "filename": file, "img_fields": ["img"]}
        sample = self.module("datasets.shared.pipelines").Compose(self.test_pipeline())(sample | shapes)
        kept = {"img": sample["img"]} if classifies else sample
        return importlib.import_module("mmcv.parallel").collate([kept], samples_per_gpu=1)

    def test_step(self, model: Any, batch: Any) -> Any:
        if not self.request["predicts"]:
            return super().test_step(model, batch)
        return self._wrapped_model(**batch, mode="test")

    def to_scores(self, results: Any) -> Tensor:
        return results["neck"].softmax(1)  # type: ignore[no-any-return]

    def from_scores(self, scores: Tensor, batch: Any) -> Any:
        return {"neck": scores.log().cpu(), "gt_labels": batch["gt_labels"].cpu()}
