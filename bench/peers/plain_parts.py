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
