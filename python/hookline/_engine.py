"""Loads the compiled engine, which works only with the torch that it was built for."""

import importlib
import sys

import torch

try:
    _build = importlib.import_module("hookline._build")
except ModuleNotFoundError:
    raise ImportError(
        "hookline's engine has not been built; pip install the package, or put build/python on PYTHONPATH"
    ) from None

__version__: str = _build.VERSION

_REMEDY = "or build hookline for this torch with pip install --no-build-isolation --force-reinstall --no-deps"
if torch.__version__.partition("+")[0] != _build.TORCH_VERSION:
    raise ImportError(
        f"this hookline was built for torch {_build.TORCH_VERSION}, and torch {torch.__version__} is installed; "
        f"pip install torch=={_build.TORCH_VERSION}, {_REMEDY}"
    )
if _build.NEEDS_CUDA and torch.version.cuda is None:
    raise ImportError(f"this hookline was built for CUDA, and this torch has none; install one that has, {_REMEDY}")
try:
    importlib.import_module("hookline._C").set_python(sys.executable)
except ImportError as error:
    raise ImportError(
        f"hookline's engine does not load with this Python and this build of torch {torch.__version__} ({error}); "
        f"use the ones that it was built with, {_REMEDY}"
    ) from error
