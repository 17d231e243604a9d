"""Evaluation and mixed precision, as the toolboxes of mmcv 1.x do them."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from hookline._upstream.runners import numbers_in
from hookline._upstream.units import Unit

if TYPE_CHECKING:
    from hookline._upstream.mmcv_generation import MmcvGeneration


class OneBatch:
    """A loader for a toolbox's `single_gpu_test`, which knows how to call the model and what to keep of its results."""

    def __init__(self, batch: Any, dataset: Any, indices: list[int]) -> None:
        self._batch, self.dataset, self.batch_sampler = batch, dataset, [indices]

    def __iter__(self) -> Iterator[Any]:
        yield self._batch

    def __len__(self) -> int:
        return 1


def _rows(results: Any, count: int) -> list[Any] | None:
    """Each sample's own, if it has one. EasyCV's are dicts of columns."""
    if not isinstance(results, dict):
        return [[row] for row in results] if len(results) == count else None
    if any(len(column) != count for column in results.values()):
        return None
    return [{key: column[row : row + 1] for key, column in results.items()} for row in range(count)]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: _joined([part[key] for part in parts]) for key in parts[0]}
    return torch.cat(parts) if isinstance(parts[0], torch.Tensor) else [row for part in parts for row in part]


class DatasetMetric:
    """`dataset.evaluate`, on rank 0, with the results of all ranks in the order of their first samples."""

    def __init__(self, generation: MmcvGeneration, unit: Unit) -> None:
        self._generation, self._unit = generation, unit
        self._results: dict[int, Any] = {}
        self._taken: dict[int, Any] = {}

    def process(self, batch: Any, predictions: Any) -> None:
        generation = self._generation
        assert generation.val_pass
        results = generation.results_for(predictions, generation.upstream_batch(batch))
        indices = generation.val_pass.indices
        self._results.update(zip(indices, _rows(results, len(indices)) or [results], strict=False))

    def take_state(self) -> None:
        self._taken, self._results = self._results, {}

    def compute_metrics(self, states: list[None]) -> dict[str, float]:
        generation, of_ranks, self._taken = self._generation, [self._taken], {}
        is_first = len(states) == 1 or dist.get_rank() == 0
        if len(states) > 1:
            own, of_ranks = of_ranks[0], of_ranks * len(states)
            dist.gather_object(own, of_ranks if is_first else None)
        scores: list[dict[str, float]] = [{}]
        if is_first:
            assert generation.val_pass
            by_index = {index: result for results in of_ranks for index, result in results.items()}
            results = _joined([by_index[index] for index in sorted(by_index)])
            found = generation.evaluate(self._unit, generation.val_pass.dataset, results)
            scores = [numbers_in({name: _as_scalar(score) for name, score in (found or {}).items()})]
        if len(states) > 1:
            dist.broadcast_object_list(scores)
        return scores[0]


def _as_scalar(score: Any) -> Any:
    return score.reshape(()) if isinstance(score, np.ndarray) and score.size == 1 else score


def follow_autocast(model: nn.Module, device: str, generation: MmcvGeneration) -> None:
    """Turns on `force_fp32` and `auto_fp16`, which as written know only float16 and CUDA."""
    utilities = importlib.import_module("mmcv.runner.fp16_utils")
    half, cast = torch.get_autocast_dtype(device), utilities.cast_tensor_type

    def cast_as_engine(inputs: Any, source: torch.dtype, target: torch.dtype) -> Any:
        return cast(inputs, *(half if dtype == torch.half else dtype for dtype in (source, target)))

    autocast = functools.partial(torch.autocast, device, half)
    generation.cleanup.enter_context(mock.patch.multiple(utilities, autocast=autocast, cast_tensor_type=cast_as_engine))
    utilities.wrap_fp16_model(model)
