"""Further graphs of a mode, for mixed precision and for CUDA.

Tracing writes down whatever Python has read from a tensor's dtype or from autocast's state: the type in
`x.to(query.dtype)`, the number in `torch.finfo(x.dtype).min`, the branch in `custom_fwd`. So a module that reads these
is traced again in each setting, and hookline runs the graph for the setting that it is in.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode

from .state import restored, same_values
from .tracing import ExportError, Traced, graphs_of, nodes_of, rows_of, trace

AUTOCAST_TYPES = {"float32": None, "float16": torch.float16, "bfloat16": torch.bfloat16}
AUTOCAST_STATE = ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype")


@contextlib.contextmanager
def intercepted(handle: Callable[[str, str, tuple[Any, ...]], str]) -> Iterator[None]:
    """`handle(function, device, values)` sees each use of autocast's state, and returns the device to use."""

    def wrap(name: str) -> Callable[..., Any]:
        original = getattr(torch, name)

        def wrapper(*values: Any, device_type: str = "cuda", **named: Any) -> Any:
            if values and isinstance(values[0], str):
                device_type, values = values[0], values[1:]
            values = (*values, *named.values())
            return original(handle(name, device_type, values), *values)

        return wrapper

    wrappers: dict[str, Any] = {name: wrap(name) for name in AUTOCAST_STATE}
    with mock.patch.multiple(torch, **wrappers):
        yield


@contextlib.contextmanager
def as_on_cuda() -> Iterator[None]:
    """What code says of CUDA's autocast holds for the CPU's, which is the one that traced tensors follow."""
    cast, default = torch.amp.autocast_mode._cast, torch.get_autocast_dtype("cpu")
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    enter: Callable[[torch.autocast], Any] = torch.autocast.__enter__

    def enter_on_cpu(region: torch.autocast) -> Any:
        with mock.patch.object(region, "device", "cpu" if region.device == "cuda" else region.device):
            return enter(region)

    try:
        with (
            intercepted(lambda _, device, __: "cpu" if device == "cuda" else device),
            mock.patch.object(torch.autocast, "__enter__", enter_on_cpu),
            mock.patch("torch.amp.autocast_mode._cast", lambda value, _, dtype: cast(value, "cpu", dtype)),
            mock.patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False),
            mock.patch("torch.cuda.is_bf16_supported", lambda *_, **__: True),
        ):
            yield
    finally:
        torch.set_autocast_dtype("cpu", default)


class Dependence(TorchFunctionMode):
    """Notes whether a forward pass could go another way under autocast, and on CUDA."""

    on_precision = False
    on_cuda = False

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        self.on_precision |= name in ("dtype", "type", "element_size", "itemsize", "result_type")
        return func(*args, **(kwargs or {}))

    def note_autocast(self, function: str, device: str, values: tuple[Any, ...]) -> str:
        self.on_precision = True
        # The default type of a region that turns autocast on depends on the device.
        self.on_cuda |= device == "cuda" or (function == "set_autocast_enabled" and bool(values[0]))
        return device


def devices_to_trace(program: ExportedProgram, traced: Traced, inputs: Mapping[str, Tensor]) -> list[str]:
    """One forward pass costs much less than the traces that it may save."""
    batch, dependence = rows_of(inputs, 2), Dependence()
    with restored(traced.model):
        traced.switch_mode()
        with intercepted(dependence.note_autocast), dependence, torch.enable_grad():
            traced(batch)
    # PyTorch's own functions also write types down, as `x.to(device)` does.
    arguments = (value for node in nodes_of(program) for value in (*node.args, *node.kwargs.values()))
    names_type = any(isinstance(value, torch.dtype) and value.is_floating_point for value in arguments)
    return ["cpu", "cuda"] if dependence.on_cuda else ["cpu"] if dependence.on_precision or names_type else []


def same_program(first: ExportedProgram, second: ExportedProgram) -> bool:
    return (
        [part.code for part in graphs_of(first)] == [part.code for part in graphs_of(second)]
        and first.constants.keys() == second.constants.keys()
        and all(same_values(value, second.constants[name]) for name, value in first.constants.items())
    )


def trace_in(
    device: str, dtype: torch.dtype | None, traced: Traced, inputs: Mapping[str, Tensor], dynamic: Mapping[str, Any]
) -> ExportedProgram:
    names = traced.output_names
    try:
        with (
            restored(traced.model),
            as_on_cuda() if device == "cuda" else contextlib.nullcontext(),
            torch.autocast("cpu", dtype) if dtype else contextlib.nullcontext(),
        ):
            program = trace(traced, inputs, dynamic)
        if traced.output_names != names:
            raise ExportError(f"the outputs are {traced.output_names} and not {names}")
        return program
    finally:
        traced.found()[:] = names


def trace_variants(
    mode: str, program: ExportedProgram, traced: Traced, inputs: Mapping[str, Tensor], dynamic: Mapping[str, Any]
) -> tuple[dict[str, ExportedProgram], dict[str, dict[str, str]]]:
    """The mode's distinct programs by name, and the name of the one to run for each device and autocast type."""
    programs = {mode: program}
    variants: dict[str, dict[str, str]] = {}
    for device in devices_to_trace(program, traced, inputs):
        names = variants[device] = {}
        for precision, dtype in AUTOCAST_TYPES.items():
            try:
                is_known = device == "cpu" and dtype is None
                variant = program if is_known else trace_in(device, dtype, traced, inputs, dynamic)
            except ExportError as error:
                # The module may never be trained that way, so this must not stop the export.
                warnings.warn(
                    f"in {precision} on {device}, the export will run a graph that was traced in float32, and may "
                    f"cast otherwise than Python does: {error}",
                    stacklevel=2,
                )
                names[precision] = names.get("float32", mode)
                continue
            equal = (name for name, known in programs.items() if same_program(known, variant))
            names[precision] = next(equal, f"{mode}_{device}_{precision}")
            programs.setdefault(names[precision], variant)
    return programs, variants if len(programs) > 1 else {}
