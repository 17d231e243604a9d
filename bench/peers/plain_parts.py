"""hookline's MLP and ArrayDataset in PyTorch, with the same parameter names."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch


class Mlp(torch.nn.Module):
    def __init__(self, dims: list[int], act_cfg: dict[str, str] | None = None, norm_cfg: Any = None) -> None:
        super().__init__()
        shapes = list(pairwise(dims))
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*shape, bias=not norm_cfg) for shape in shapes[:-1])
        self.layers.append(torch.nn.Linear(*shapes[-1]))
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(width) for width in dims[1:-1] if norm_cfg)
        activation = getattr(torch, (act_cfg or {"type": "ReLU"})["type"].lower())
        hidden = [[layer, *self.norms[i : i + 1], activation] for i, layer in enumerate(self.layers[:-1])]
        self.steps = [*(step for steps in hidden for step in steps), self.layers[-1]]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        for step in self.steps:
            features = step(features)
        return features


class ArrayDataset(torch.utils.data.Dataset[dict[str, torch.Tensor]]):
    CLASSES = None

    def __init__(self, inputs: str, labels: str) -> None:
        self.inputs, self.labels = torch.from_numpy(np.load(inputs)), torch.from_numpy(np.load(labels))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {"inputs": self.inputs[index], "labels": self.labels[index]}


def build_model(recipe: dict[str, Any], layout: torch.memory_format = torch.contiguous_format) -> torch.nn.Module:
    options = recipe["model"]
    model: torch.nn.Module
    if options["type"] == "MLP":
        model = Mlp(options["dims"], options.get("act_cfg"), options.get("norm_cfg"))
    else:
        from mmpretrain.models import build_classifier  # Only for its layers, which are PyTorch's own.

        model = build_classifier(options)
    model.load_state_dict(torch.load(recipe["load_from"])["state_dict"])
    torch.nn.Module.to(model, memory_format=layout)  # type: ignore[call-overload]
    return model


def build_loader(recipe: dict[str, Any]) -> torch.utils.data.DataLoader[Any]:
    """In the order of mmengine's sampler."""
    data, options = ArrayDataset("x.npy", "y.npy"), recipe["train_dataloader"]
    sampler: torch.utils.data.Sampler[int] = torch.utils.data.DistributedSampler(data, num_replicas=1, rank=0)
    workers = options.get("num_workers", 0)
    return torch.utils.data.DataLoader(data, options["batch_size"], sampler=sampler, num_workers=workers)


def loss_of(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(model(batch["inputs"]), batch["labels"])
