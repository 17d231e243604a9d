"""The backbone or masked autoencoder of a recipe of MMPreTrain's, mmcls's or EasyCV's, built by that package."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import inspect
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from . import export
from .tracing import ExportError

UPSTREAMS = ("mmpretrain", "mmcls", "easycv")
Json = dict[str, Any]


def installed_upstream() -> str:
    for name in UPSTREAMS:
        if importlib.util.find_spec(name):
            return name
    raise ExportError(f"a recipe's backbone is built by one of {', '.join(UPSTREAMS)}; install that one")


def build(recipe: Path, upstream: str) -> tuple[Json, nn.Module]:
    """The recipe's values, and its model as upstream would start it."""
    load = importlib.import_module
    if upstream == "mmpretrain":
        load("mmpretrain.utils").register_all_modules()
        config = load("mmengine").Config.fromfile(recipe)
        # mmengine's Runner hands the recipe's data_preprocessor to the model.
        arguments = {"data_preprocessor": config.data_preprocessor} if config.get("data_preprocessor") else {}
        model = load("mmpretrain.registry").MODELS.build(copy.deepcopy({**arguments, **config.model}))
    elif upstream == "mmcls":
        config = load("mmcv").Config.fromfile(recipe)
        model = load("mmcls.models").build_classifier(copy.deepcopy(config.model))
    else:
        config = load("easycv.utils.config_tools").mmcv_config_fromfile(str(recipe))
        model = load("easycv.models.builder").build_model(copy.deepcopy(config.model))
    model.init_weights()
    return config._cfg_dict.to_dict(), model


def image_size(values: Json, split: str) -> list[int] | None:
    """From the last step of a pipeline that fixes it."""
    dataset = (values.get(f"{split}_dataloader") or {}).get("dataset") or values.get("data", {}).get(split) or {}
    for step in reversed(dataset.get("pipeline", [])):
        size = step.get("crop_size") or step.get("size") or step.get("scale")
        if size and (step["type"].endswith("Crop") or step["type"] == "Resize"):
            sides = [size, size] if isinstance(size, int) else list(size)
            is_width_first = "optim_wrapper" in values and step["type"] in ("Resize", "CenterCrop")
            return sides[::-1] if is_width_first else sides
    return None


def is_self_supervised_on_one_view(model: Any) -> bool:
    """As MAE is. Contrastive methods take a list of views."""
    if not any(kind.__name__ == "BaseSelfSupervisor" for kind in type(model).__mro__):
        return False
    inputs = next(iter(inspect.signature(model.loss).parameters.values()))
    return inputs.annotation is Tensor


def self_supervised_loss(model: Any, inputs: Tensor) -> Any:
    """From images as the pipeline leaves them."""
    return model(**model.data_preprocessor({"inputs": inputs, "data_samples": None}, model.training), mode="loss")


def export_recipe(recipe: Path, file: Path, upstream: str, size: list[int] | None = None) -> nn.Module:
    """Writes the export, and beside it the recipe as JSON with that in its model. Returns the whole model."""
    values, model = build(recipe, upstream)
    train_size = size or image_size(values, "train")
    if not train_size:
        raise ExportError(f"{recipe}: no step of the training pipeline fixes the size of the images; give --size")
    sizes = train_size, size or image_size(values, "val") or train_size
    channels = values["model"]["backbone"].get("in_channels", 3)
    example, eval_example = (torch.randn(2, channels, *sides) for sides in sizes)
    if is_self_supervised_on_one_view(model):
        export(model, {"inputs": 255 * torch.rand_like(example)}, file, call=self_supervised_loss)
        values["model"] = {"type": "ExportedModel", "file": str(file)}
        values.pop("data_preprocessor", None)
    else:
        # EasyCV's heads take the first of a backbone's outputs, unless they name another.
        index = values["model"].get("head", {}).get("input_feature_index", [0])[0]
        call = (lambda backbone, images: backbone(images)[index]) if upstream == "easycv" else None
        export(model.get_submodule("backbone"), example, file, call=call, eval_example=eval_example)
        values["model"]["backbone"] = {"type": "ExportedBackbone", "file": str(file)}
    if upstream == "easycv":
        values["model"]["pretrained"] = False
    file.with_suffix(".json").write_text(json.dumps(values, indent=2, default=lambda named: named.__name__) + "\n")
    return model
