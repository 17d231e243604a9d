"""What would stop upstream from building a hosted unit, found without building it."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from torch import nn

from hookline._upstream.compat import needs_compiled_mmcv
from hookline._upstream.source import missing_ops_of, op_named
from hookline._upstream.units import Unit, Values, typed_dicts

if TYPE_CHECKING:
    from hookline._upstream.generation import Generation

Fault = tuple[str, str]
# Below a model or a loader, a `type` may be any option. At these keys it surely names a registered class.
KIND_AT = {
    "model": dict.fromkeys(
        ("backbone", "neck", "head", "decode_head", "auxiliary_head", "bbox_head", "rpn_head", "roi_head", "mask_head"),
        "model",
    )
    | dict.fromkeys(("loss", "loss_decode", "loss_cls", "loss_bbox", "data_preprocessor"), "model"),
    "loader": {"dataset": "dataset", "datasets": "dataset", "pipeline": "transform", "data_source": "dataset"}
    | dict.fromkeys(("train", "val", "test", "data"), "dataset")
    | {"sampler": "sampler", "batch_sampler": "sampler", "evaluators": "metric"},
}
# The builders take these out before they call a class.
NO_OPTIONS = {"type", "_scope_", "priority", "constructor", "paramwise_cfg", "paramwise_options"}


def _closest(word: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.75)
    return f'did you mean "{close[0]}"?' if close else otherwise


def _kind_at(unit: Unit, key: str) -> str | None:
    if key == unit.key and unit.kind != "loader":
        return unit.kind
    if unit.kind == "scheduler":
        return "scheduler"
    last = next(part for part in reversed(key.split(".")) if not part.isdigit())
    return KIND_AT.get(unit.kind, {}).get(last)


def options_of(factory: Any) -> set[str] | None:
    """None if it takes any. A decorator may rename some."""
    function = inspect.getattr_static(factory, "__init__") if isinstance(factory, type) else factory
    if hasattr(function, "__wrapped__") or not inspect.isfunction(function):
        return None
    parameters = inspect.signature(function).parameters
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else set(parameters)


def _faults_of_class(factory: Any, key: str, options: Values, checks_options: bool) -> Iterator[Fault]:
    if missing := missing_ops_of(factory):
        yield f"{key}.type", needs_compiled_mmcv(f"the operator {min(missing)}, which {options['type']} uses,")
    if verify := getattr(getattr(factory, "__init__", None), "_verify_require", None):  # MMPreTrain's own check.
        try:
            verify()
        except ImportError as error:
            yield f"{key}.type", str(error)
    if checks_options and (known := options_of(factory)) is not None:
        for option in options.keys() - known - NO_OPTIONS:
            yield f"{key}.{option}", f"unknown option of {options['type']}; {_closest(option, known, 'remove it')}"


def faults_of(unit: Unit, generation: Generation) -> Iterator[Fault]:
    scopes: dict[str, str] = {}
    for key, options in typed_dicts(unit.config, unit.key):
        if "_scope_" in options:
            scopes[key] = options["_scope_"]
        scope = next((scopes[above] for above in reversed(scopes) if f"{key}.".startswith(f"{above}.")), None)
        name, kind = options["type"], _kind_at(unit, key)
        factory = generation.find(kind or "model", name, scope) if kind or unit.kind == "model" else None
        factory = factory or (None if kind else op_named(name))
        if factory is None and kind:
            hint = _closest(name, generation.names(kind), "list the module that registers it in custom_imports")
            yield f"{key}.type", f'unknown {kind} "{name}", here and in {generation.package}; {hint}'
        elif key == "model" and isinstance(factory, type) and not issubclass(factory, nn.Module):
            yield "model.type", f"{name} is only a placeholder here; pip install pycocotools 'transformers<4.50'"
        elif factory is not None:
            # A head's or a loader's owner may take out options that are not the class's own.
            is_called_as_written = kind in ("transform", "hook", "metric", "backend") or key.endswith(".backbone")
            yield from _faults_of_class(factory, key, options, is_called_as_written)
