"""Metrics in Python."""

import io
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist

from hookline._batches import fields_of
from hookline.errors import Error


class Metric:
    """Scores predictions over one pass of a dataset, as mmengine's BaseMetric does.

    class Accuracy(hookline.Metric):
        def process(self, batch, predictions):
            self.results += (predictions.argmax(1) == batch[1]).tolist()

        def compute_metrics(self, results):
            return {"accuracy": sum(results) / len(results)}
    """

    results: list[Any]
    """Empty at the start of each evaluation. Its items may be anything that can be pickled."""

    def process(self, batch: Any, predictions: Any) -> None:
        """Adds to `self.results`. Each rank gets its own samples, and no sample comes twice."""
        raise NotImplementedError(f"{type(self).__name__} needs a process method")

    def compute_metrics(self, results: list[Any]) -> Mapping[str, Any]:
        """Named numbers, from the results of all ranks."""
        raise NotImplementedError(f"{type(self).__name__} needs a compute_metrics method")


def is_metric(candidate: object) -> bool:
    return isinstance(candidate, Metric) or all(hasattr(candidate, name) for name in ("update", "compute", "reset"))


def _as_numbers(scores: Mapping[str, Any]) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for name, score in scores.items():
        try:
            values = torch.as_tensor(score, dtype=torch.float64).flatten().tolist()
        except (TypeError, ValueError):
            raise Error(f'the score "{name}" is a {type(score).__name__}; give a number, or a tensor of them') from None
        numbers |= (
            {name: values[0]} if len(values) == 1 else {f"{name}_{index}": value for index, value in enumerate(values)}
        )
    return numbers


class _MetricAdapter:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self.process = metric.process
        self._results: list[Any] = []

    def take_state(self) -> torch.Tensor | None:
        self._results, self._metric.results = getattr(self._metric, "results", []), []
        if not dist.is_initialized():
            return None
        pickled = io.BytesIO()
        torch.save(self._results, pickled)
        return torch.frombuffer(bytearray(pickled.getvalue()), dtype=torch.uint8)

    def compute_metrics(self, states: list[torch.Tensor | None]) -> dict[str, float]:
        results, self._results = self._results, []
        if len(states) > 1:
            files = (io.BytesIO(state.numpy().tobytes()) for state in states if state is not None)
            results = [item for file in files for item in torch.load(file, "cpu", weights_only=False)]
        scores = self._metric.compute_metrics(results)
        if not isinstance(scores, Mapping):
            raise Error(f"{type(self._metric).__name__}.compute_metrics gave a {type(scores).__name__}; return a dict")
        return _as_numbers(scores)


def _gather_filled(state: torch.Tensor, group: dist.ProcessGroup | None = None) -> list[torch.Tensor]:
    """TorchMetrics' own gathering aborts the process if a rank has had no batch, and so no state of the right type."""
    states = [state] * dist.get_world_size(group)
    dist.all_gather_object(states, state.cpu(), group)
    return [each.to(state.device) for each in states if each.numel() > 0] or [state]


class _TorchMetricsAdapter:
    """TorchMetrics joins the ranks' states itself."""

    def __init__(self, metric: Any, name: str) -> None:
        self._metric, self._name = metric, name
        self._is_new_pass = True

    def process(self, batch: Any, predictions: Any) -> None:
        fields = fields_of(batch)
        if "labels" not in fields:
            raise Error(f'{type(self._metric).__name__} needs a batch with "labels", or a tuple with them second')
        if self._is_new_pass:
            self._is_new_pass = False
            self._metric.to(fields["labels"].device).reset()
        self._metric.update(predictions, fields["labels"])

    def take_state(self) -> None:
        self._is_new_pass = True

    def compute_metrics(self, states: list[None]) -> dict[str, float]:
        with ExitStack() as patches:
            for part in getattr(self._metric, "modules", tuple)():
                if getattr(part, "dist_sync_fn", _gather_filled) is None:
                    patches.enter_context(mock.patch.object(part, "dist_sync_fn", _gather_filled))
            scores = self._metric.compute()
        self._metric.reset()
        return _as_numbers(scores if isinstance(scores, Mapping) else {self._name: scores})


def adapt_metric(metric: object, classes: Counter[type]) -> _MetricAdapter | _TorchMetricsAdapter:
    """`classes` counts those of one evaluation, since a TorchMetrics score is named after its class."""
    if not is_metric(metric):
        raise TypeError(f"a {type(metric).__name__} is no metric; subclass hookline.Metric, or use one of TorchMetrics")
    if isinstance(metric, Metric):
        return _MetricAdapter(metric)
    kind = type(metric)
    classes[kind] += 1
    return _TorchMetricsAdapter(metric, kind.__name__ + (f"_{classes[kind]}" if classes[kind] > 1 else ""))
