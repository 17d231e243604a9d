"""Lets upstream's packages be imported beside today's PyTorch, NumPy and transformers, and without `mmcv._ext`."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from hookline._upstream.ops import SUPPLIED

EXTENSION = "mmcv._ext"
# mmcv's modules ask for their functions by name when they are imported.
MISSING_OPS: set[str] = set()


def needs_compiled_mmcv(what: str) -> str:
    return f"{what} needs the compiled mmcv; build it for this torch with pip install --no-build-isolation mmcv"


def _missing_op(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    MISSING_OPS.add(name)

    def refuse(*_arguments: object, **_keywords: object) -> None:
        raise NotImplementedError(needs_compiled_mmcv(f"the operator {name}"))

    return refuse


class _Extension:
    """The last finder, so that a compiled one comes first."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == EXTENSION else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        about = dict.fromkeys(("get_compiler_version", "get_compiling_cuda_version"), lambda: "not available")
        vars(module).update(SUPPLIED, **about, __getattr__=_missing_op)


def _restore_numpy_aliases(mmcv: ModuleType) -> None:
    """mmcv 1.x's toolboxes use names that NumPy has dropped."""
    if not mmcv.__version__.startswith("1."):
        return
    kinds = {
        "int": [np.int8, np.int16, np.int32, np.int64],
        "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        "float": [np.float16, np.float32, np.float64],
    }
    aliases = {"int": int, "float": float, "bool": bool, "object": object, "str": str, "Inf": np.inf, "sctypes": kinds}
    for name, value in aliases.items():
        vars(np).setdefault(name, value)


def _leave_out_multimodal_models(dependency: ModuleType) -> None:
    """A toolbox imports them with all others, and fails if transformers has moved what they need."""
    if dependency.WITH_MULTIMODAL:
        helpers = importlib.import_module("transformers.modeling_utils")
        vars(dependency)["WITH_MULTIMODAL"] = hasattr(helpers, "apply_chunking_to_forward")


def _let_hue_wrap_around(mmcv: ModuleType) -> None:
    """It casts a negative number to a byte, which NumPy now does only for its own."""
    adjust = inspect.unwrap(mmcv.adjust_hue)

    @functools.wraps(adjust)
    def adjust_hue(img: Any, hue_factor: float, *arguments: Any, **keywords: Any) -> Any:
        return adjust(img, np.array(hue_factor, np.float64), *arguments, **keywords)

    vars(mmcv)["adjust_hue"] = vars(mmcv.image)["adjust_hue"] = adjust_hue


def _amend_mmcv(mmcv: ModuleType) -> None:
    _restore_numpy_aliases(mmcv)
    _let_hue_wrap_around(mmcv)


AFTER_IMPORT = {
    "mmcv": _amend_mmcv,
    "mmpretrain.utils.dependency": _leave_out_multimodal_models,
    "mmaction.utils.dependency": _leave_out_multimodal_models,
}


class _Amendments:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in AFTER_IMPORT else None
        if spec is None or spec.loader is None or spec.origin is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_amend(module: ModuleType) -> None:
            execute(module)
            AFTER_IMPORT[name](module)

        vars(spec.loader)["exec_module"] = execute_and_amend
        return spec


def prepare_imports() -> None:
    """It imports nothing, and holds for the rest of the process, as the imports do."""
    if not any(isinstance(finder, _Extension) for finder in sys.meta_path):
        sys.meta_path[:] = [_Amendments(), *sys.meta_path, _Extension()]
    for name, amend in AFTER_IMPORT.items():
        if name in sys.modules:
            amend(sys.modules[name])
