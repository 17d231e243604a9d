"""Registers the MLP and ArrayDataset with mmcls."""

from typing import Any

import torch
from mmcls.datasets import DATASETS
from mmcls.models import CLASSIFIERS
from plain_parts import ArrayDataset, Mlp


class MLP(Mlp):
    def init_weights(self) -> None:
        """The recipe loads them."""

    def train_step(self, batch: dict[str, torch.Tensor], _optimizer: Any) -> dict[str, Any]:
        loss = torch.nn.functional.cross_entropy(self(batch["inputs"]), batch["labels"])
        return {"loss": loss, "log_vars": {"loss": loss.item()}, "num_samples": len(batch["labels"])}


CLASSIFIERS.register_module(module=MLP)
DATASETS.register_module(module=ArrayDataset)
