"""From a module to the graph of one of its modes."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from .causal_mask import causal_without_mask
from .regions import autocast_cache, prepare_regions
from .symbolic_int import symbolic_int
from .vmap import vmap_as_aten

Call = Callable[..., Any]
REGIONS = {"wrap_with_set_grad_enabled", "wrap_with_autocast"}
ADVICE = {
    "data-dependent": "Python code branches on a tensor's value, or a size depends on one; use torch.where or a mask",
    "specialized": "the code fixes a size that must stay free; use x.shape[0] and the like instead of a number",
    "fake tensor in": "the code uses a weight's `.data`; use detach(), and write in place under torch.no_grad()",
    "numpy": "the code leaves PyTorch for NumPy; use torch's functions",
}


class ExportError(Exception):
    """A module that cannot be exported, and why."""


def last_features(output: Any) -> Any:
    """What a head takes from a backbone: its last stage, and of a ViT's pieces the class and distillation tokens."""
    if not isinstance(output, (tuple, list)) or not output:
        return output
    last = output[0] if hasattr(output, "_fields") else output[-1]  # Inception's auxiliary scores follow its own.
    if not isinstance(last, (tuple, list)) or not last:
        return last
    tokens = [piece for piece in last if isinstance(piece, Tensor) and piece.dim() == 2]
    return torch.stack(tokens, 1) if len(tokens) > 1 else tokens[0] if tokens else last[0]


def is_loss(output: Any) -> bool:
    """One number, or what one of PyTorch's loss functions gives with reduction="none"."""
    if not isinstance(output, Tensor):
        return False
    is_single = all(isinstance(size, int) and size == 1 for size in output.shape)
    return is_single or any(mark in type(output.grad_fn).__name__ for mark in ("Loss", "CrossEntropy"))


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
        self.input_names = names
        self.is_backbone = is_backbone
        self.trains = trains
        self.switches_inside = switches_inside
        self.replaces_int = False
        self.needs_symbolic_int = False
        found: list[str] = []

        # In closures, since tracing undoes changes to a module's attributes, and `call` may be a module.
        self.own_call: Callable[[], Call | None] = lambda: call
        self.found: Callable[[], list[str]] = lambda: found

    @property
    def output_names(self) -> list[str]:
        return list(self.found())

    def switch_mode(self) -> None:
        self.model.train()  # Going through training mode empties the caches of evaluation.
        self.model.train(self.trains)

    def call_model(self, tensors: Sequence[Tensor]) -> Any:
        by_name = dict(zip(self.input_names, tensors, strict=True))
        arguments, keywords = (tensors, {}) if self.is_backbone else ((), by_name)
        call = self.own_call()
        return call(self.model, *arguments, **keywords) if call else self.model(*arguments, **keywords)

    def name_outputs(self, output: Any) -> dict[str, Tensor]:
        if not isinstance(output, Mapping):
            name = "features" if self.is_backbone else "loss" if is_loss(output) else "output"
            output = {name: last_features(output) if self.is_backbone else output}
        outputs = {str(name): value for name, value in output.items() if isinstance(value, Tensor)}
        if not outputs:
            raise ExportError("the module must return a tensor or a dict of tensors; adapt it with call=")
        if self.is_backbone and len(outputs) > 1:
            raise ExportError(f"a backbone gives one tensor; choose one of {list(outputs)} with call=")
        return outputs

    def forward(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if self.switches_inside:
            self.switch_mode()
        with (
            symbolic_int(self.model, tensors[0].shape[0]) if self.replaces_int else contextlib.nullcontext(),
            autocast_cache(True),  # torch.export has turned it off, and regions would record that.
        ):
            outputs = self.name_outputs(self.call_model(tensors))
        self.found()[:] = outputs
        if recorder := get_proxy_mode():
            prepare_regions(recorder.tracer.graph)
        return tuple(outputs.values())


def rows_of(inputs: Mapping[str, Tensor], count: int) -> list[Tensor]:
    return [tensor[torch.arange(count) % len(tensor)] for tensor in inputs.values()]


def graphs_of(program: ExportedProgram) -> list[torch.fx.GraphModule]:
    """The whole, and each region."""
    return [part for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]


def nodes_of(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    return (node for part in graphs_of(program) for node in part.graph.nodes if node.op == "call_function")


def drop_type_assertions(program: ExportedProgram) -> None:
    """They hold only in the precision and on the device of the trace."""
    for node in list(nodes_of(program)):
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            node.graph.erase_node(node)
    for part in graphs_of(program):
        part.recompile()


def require_runnable(program: ExportedProgram) -> None:
    for node in nodes_of(program):
        namespace = getattr(node.target, "namespace", "aten")
        is_transform = getattr(node.target, "__module__", "").startswith(
            "torch._functorch"
        )  # As torch.func.jvp leaves.
        if is_transform or (namespace != "aten" and getattr(node.target, "__name__", "") not in REGIONS):
            where = (node.meta.get("stack_trace") or "").strip()
            raise ExportError(
                f"{node.target} is not one of ATen's operators, and only those can run; replace it\n{where}"
            )
        node.meta.pop("stack_trace", None)  # Most of the file, and full of local paths.


def require_sound_example(inputs: Mapping[str, Tensor], dynamic: Mapping[str, Sequence[int]]) -> None:
    for name, tensor in inputs.items():
        if not isinstance(tensor, Tensor) or tensor.dim() == 0 or len(tensor) == 0:
            raise ExportError(
                f"the example's {name!r} must be a tensor with a row for each sample; pass the rest in call="
            )
    if unknown := dynamic.keys() - inputs.keys():
        raise ExportError(f"dynamic names {sorted(unknown)}, and the inputs are {list(inputs)}")


def trace(traced: Traced, inputs: Mapping[str, Tensor], dynamic: Mapping[str, Sequence[int]]) -> ExportedProgram:
    for name, part in traced.model.named_modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm) and part.momentum is None and part.track_running_stats:
            raise ExportError(f"{name} has momentum=None, whose rate changes with each step; give it a number")
    shapes = [dict.fromkeys([0, *dynamic.get(name, ())], torch.export.Dim.DYNAMIC) for name in inputs]
    for replaces_int in (traced.needs_symbolic_int, True):
        traced.replaces_int = replaces_int
        traced.switch_mode()
        try:
            # A failure prints the partial graph, which buries the reason.
            with (
                warnings.catch_warnings(),
                contextlib.redirect_stderr(io.StringIO()),
                torch.enable_grad(),
                vmap_as_aten(),
                causal_without_mask(),
            ):
                warnings.simplefilter("ignore")
                program = torch.export.export(traced, (rows_of(inputs, 2),), dynamic_shapes=(shapes,), strict=False)
            traced.needs_symbolic_int = replaces_int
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
    drop_type_assertions(program)
    require_runnable(program)
    return program
