"""What a hosted model finds in an image, from the forms that the toolboxes give it in."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from hookline._upstream.generation import Generation
from hookline.errors import Error

# A label, its score, and a box or nothing.
Found = tuple[int, float, list[float]]


def _array(values: Any) -> Any:
    return values.detach().float().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)


def _classes(scores: Any) -> Iterator[Found]:
    return ((label, float(score), []) for label, score in enumerate(_array(scores).ravel()))


def _shares(mask: Any) -> Iterator[Found]:
    labels, counts = np.unique(_array(mask), return_counts=True)
    return ((int(label), float(count / counts.sum()), []) for label, count in zip(labels, counts, strict=True))


def _boxes(labels: Any, scores: Any, boxes: Any) -> Iterator[Found]:
    rows = zip(_array(labels), _array(scores), _array(boxes), strict=True)
    return ((int(label), float(score), box.tolist()) for label, score, box in rows)


def _found_in(results: Any) -> Iterator[Found]:
    if isinstance(results, dict):  # EasyCV's columns.
        if "detection_boxes" in results:
            columns = [results[f"detection_{name}"][0] for name in ("classes", "scores", "boxes")]
            return iter(()) if columns[0] is None else _boxes(*columns)
        if "prob" in results or "seg_pred" in results:
            return _classes(results["prob"][0]) if "prob" in results else _shares(results["seg_pred"][0])
    result = None if isinstance(results, dict) else results[0]
    result = result[0] if isinstance(result, tuple) else result  # Boxes, and then masks.
    if hasattr(instances := getattr(result, "pred_instances", None), "labels"):
        return _boxes(instances.labels, instances.scores, instances.bboxes)  # type: ignore[union-attr]
    if (mask := getattr(result, "pred_sem_seg", None)) is not None:
        return _shares(mask.data)
    if (scores := getattr(result, "pred_score", None)) is not None:
        return _classes(scores)
    if isinstance(result, np.ndarray):
        return _classes(result) if result.ndim == 1 else _shares(result)
    if isinstance(result, list):  # An array of boxes for each class.
        return ((label, float(row[4]), row[:4].tolist()) for label, rows in enumerate(result) for row in rows)
    raise Error("predict shows classes, boxes and masks, and this model gives none; use its toolbox's inference API")


def predict(generation: Generation, file: str, meta: dict[str, Any]) -> list[dict[str, Any]]:
    assert generation.model
    names = (
        meta.get("CLASSES") or (meta.get("dataset_meta") or {}).get("classes") or generation.values.get("CLASSES") or ()
    )
    generation.model.module.eval()
    try:
        batch = generation.batch_for_image(file)
    except Exception as error:
        remedy = (
            "it needs more than an image, so use the toolbox's inference API"
            if isinstance(error, KeyError)
            else "check that it is an image"
        )
        raise Error(f"{file}: the test pipeline failed on it ({error!r}); {remedy}") from error
    with torch.no_grad():
        generation.model.predictions(batch, True)
    return [
        {"label": label, "name": str(names[label]) if 0 <= label < len(names) else "", "score": score, "box": box}
        for label, score, box in sorted(_found_in(generation.model.results), key=lambda found: -found[1])
    ]
