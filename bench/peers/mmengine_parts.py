"""Registers the MLP and ArrayDataset with mmengine, and a classifier that takes that dataset's batches."""

from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.registry import DATASETS, MODELS, DefaultScope
from mmpretrain.models import build_classifier
from plain_parts import ArrayDataset, Mlp


class Classifier(BaseModel):  # type: ignore[misc]
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        for name, child in network.named_children():
            if name != "data_preprocessor":
                self.add_module(name, child)
        self.scores = network.forward

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor, mode: str) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.cross_entropy(self.scores(inputs), labels)}


def mlp(**options: Any) -> Classifier:
    return Classifier(Mlp(**options))


def array_classifier(**options: Any) -> Classifier:
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        return Classifier(build_classifier({"type": "ImageClassifier", **options}))


MODELS.register_module("MLP", module=mlp)
MODELS.register_module("ArrayClassifier", module=array_classifier)
DATASETS.register_module(module=ArrayDataset)
