"""From a module to the graph of one of its modes."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from .symbolic_int import symbolic_int

Call = Callable[..., Any]
REGIONS = {"wrap_with_set_grad_enabled", "wrap_with_autocast"}
ADVICE = {
    "data-dependent": "Python code branches on a tensor's value, or a size depends on one; use torch.where or a mask",
    "specialized": "the code fixes a size that must stay free; use x.shape[0] and the like instead of a number",
    "numpy": "the code leaves PyTorch for NumPy; use torch's functions",
}


class ExportError(Exception):
    """A module that cannot be exported, and why."""


def last_features(output: Any) -> Any:
    """What a head takes from a backbone: its last stage, and of a ViT's pieces the class and distillation tokens."""
    if not isinstance(output, (tuple, list)):
        return output
    last = output[0] if hasattr(output, "_fields") else output[-1]  # Inception's auxiliary scores follow its own.
    if not isinstance(last, (tuple, list)):
        return last
    tokens = [piece for piece in last if isinstance(piece, Tensor) and piece.dim() == 2]
    return torch.stack(tokens, 1) if len(tokens) > 1 else tokens[0] if tokens else last[0]


class Traced(nn.Module):
    """Gives any module a flat signature: tensors in, tensors out."""

    def __init__(
        self,
        model: nn.Module,
        call: Call | None,
        names: list[str],
        is_backbone: bool,
        trains: bool,
        switches_inside: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.trains = trains
        self.switches_inside = switches_inside
        self.replaces_int = False
        found: list[str] = []

        def run(model: nn.Module, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
            arguments, keywords = (tensors, {}) if is_backbone else ((), dict(zip(names, tensors, strict=True)))
            output = call(model, *arguments, **keywords) if call else model(*arguments, **keywords)
            if not isinstance(output, Mapping):
                output = {"features": last_features(output)} if is_backbone else {"loss": output}
            outputs = {name: value for name, value in output.items() if isinstance(value, Tensor)}
            if not outputs:
                raise ExportError("the module must return a tensor or a dict of tensors; adapt it with call=")
            if is_backbone and len(outputs) > 1:
                raise ExportError(f"a backbone gives one tensor; choose one of {list(outputs)} with call=")
            found[:] = outputs
            return tuple(outputs.values())

        # In closures, since tracing undoes changes to a module's attributes.
        self.run = run
        self.found: Callable[[], list[str]] = lambda: list(found)

    @property
    def output_names(self) -> list[str]:
        return self.found()

    def switch_mode(self) -> None:
        self.model.train()  # Going through training mode empties the caches of evaluation.
        self.model.train(self.trains)

    def forward(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if self.switches_inside:
            self.switch_mode()
        with symbolic_int(self.model, tensors[0].shape[0]) if self.replaces_int else contextlib.nullcontext():
            return self.run(self.model, tensors)


def rows_of(inputs: Mapping[str, Tensor], count: int) -> list[Tensor]:
    return [tensor[torch.arange(count) % len(tensor)] for tensor in inputs.values()]


def require_runnable(program: ExportedProgram) -> None:
    graphs = [part.graph for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]
    for node in (node for graph in graphs for node in graph.nodes if node.op == "call_function"):
        namespace = getattr(node.target, "namespace", "aten")
        if namespace != "aten" and getattr(node.target, "__name__", "") not in REGIONS:
            where = (node.meta.get("stack_trace") or "").strip()
            raise ExportError(
                f"{node.target} is not one of ATen's operators, and only those can run; replace it\n{where}"
            )
        node.meta.pop("stack_trace", None)  # Most of the file, and full of local paths.


def trace(traced: Traced, inputs: Mapping[str, Tensor], dynamic: Mapping[str, Sequence[int]]) -> ExportedProgram:
    for name, tensor in inputs.items():
        if not isinstance(tensor, Tensor) or tensor.dim() == 0 or len(tensor) == 0:
            raise ExportError(
                f"the example's {name!r} must be a tensor with a row for each sample; pass the rest in call="
            )
    if unknown := dynamic.keys() - inputs.keys():
        raise ExportError(f"dynamic names {sorted(unknown)}, and the inputs are {list(inputs)}")
    for name, part in traced.model.named_modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm) and part.momentum is None and part.track_running_stats:
            raise ExportError(f"{name} has momentum=None, whose rate changes with each step; give it a number")
    shapes = [dict.fromkeys([0, *dynamic.get(name, ())], torch.export.Dim.DYNAMIC) for name in inputs]
    for replaces_int in (False, True):
        traced.replaces_int = replaces_int
        traced.switch_mode()
        try:
            # A failure prints the partial graph, which buries the reason.
            with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()), torch.enable_grad():
                warnings.simplefilter("ignore")
                program = torch.export.export(traced, (rows_of(inputs, 2),), dynamic_shapes=(shapes,), strict=False)
            break
        except ExportError:
            raise
        except Exception as error:
            if "specialized it" in str(error) and not replaces_int:
                continue
            advice = next((text for mark, text in ADVICE.items() if mark in str(error)), "torch.export cannot trace it")
            mode = "training" if traced.trains else "evaluation"
            raise ExportError(f"in {mode} mode, {advice}.\n\n{type(error).__name__}: {error}") from error
        finally:
            traced.replaces_int = False
    require_runnable(program)
    return program
