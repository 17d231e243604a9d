"""Compares a graph with its module, on other weights and batch sizes than it was traced with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from .outputs import require_rows
from .state import Writes, changed_attributes, plain_attributes, restored, same_values, tensors_of
from .tracing import ExportError, Traced, rows_of

TOLERANCE = 1e-4
REASONS = {
    "output": "It may draw random numbers outside PyTorch, keep state in plain attributes, or treat sizes apart",
    "change of": "Tracing loses assignments and `.data`; write in place instead, as with copy_ under torch.no_grad()",
    "gradient of": "Tracing drops the backward of a custom autograd.Function, backward hooks and torch.inference_mode; "
    "use detach() or torch.no_grad() instead",
}


@dataclass
class Observation:
    # The outputs, what was added to each parameter and buffer, and the gradients.
    values: dict[tuple[str, str], Tensor]
    written: set[str]


def perturb(module: nn.Module) -> dict[str, nn.Parameter]:
    torch.manual_seed(0)
    parameters = {name: value for name, value in module.named_parameters() if value.requires_grad}
    for value in parameters.values():
        value.data.add_(torch.rand_like(value) - 0.5, alpha=0.02)
    return parameters


def upcast(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.detach()).double() if tensor.is_complex() else tensor.detach().double()


def observe(traced: Traced, forward: Callable[[], Sequence[Tensor]], has_gradients: bool) -> Observation:
    """One forward pass, on slightly changed weights."""
    module = traced.model
    with restored(module), torch.set_grad_enabled(has_gradients):
        parameters = perturb(module)
        traced.switch_mode()
        saved = module.state_dict().keys()
        before = {name: tensor.detach().clone() for name, tensor in tensors_of(module).items()}
        with Writes(module) as writes:
            outputs = forward()
        values = {("output", str(index)): value.detach().clone() for index, value in enumerate(outputs)}
        after = tensors_of(module)
        for name, value in before.items():
            now = after.get(name, value)
            if not same_values(now, value):
                values["change of", name] = upcast(now) - upcast(value) if now.shape == value.shape else upcast(now)
        # A cache that is built again as it was has not been written.
        replaced = {name for name in writes.replaced() if name in saved or ("change of", name) in values}
        terms = [(value * torch.rand(value.shape)).sum() for value in outputs if value.requires_grad]
        parameters = {name: value for name, value in parameters.items() if name not in replaced}
        if has_gradients and terms and parameters:
            gradients = torch.autograd.grad(torch.stack(terms).sum(), list(parameters.values()), materialize_grads=True)
            values |= {
                ("gradient of", name): value.to_dense() for name, value in zip(parameters, gradients, strict=True)
            }
        return Observation(values, writes.in_place() | replaced)


def agree(got: Tensor, wanted: Tensor) -> bool:
    scale = float(upcast(wanted).nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
    return got.shape == wanted.shape and torch.allclose(upcast(got), upcast(wanted), 0, TOLERANCE * scale + 1e-6, True)


def require_no_hidden_state(traced: Traced, batch: list[Tensor]) -> None:
    """A graph has plain attributes as constants. So they may be written, but must not reach the next pass."""
    module = traced.model
    registered = tensors_of(module)

    def run(tensors: list[Tensor]) -> tuple[Sequence[Tensor], dict[str, Any]]:
        with restored(module, keeps_attributes=True), torch.no_grad():
            torch.manual_seed(0)
            outputs = [value.clone() for value in traced([tensor.clone() for tensor in tensors])]
            if created := [name for name, _ in module.named_parameters() if name not in registered]:
                raise ExportError(f"forward creates the parameter {created[0]}; run one batch through the module first")
        return outputs, plain_attributes(module, registered)

    with restored(module):
        traced.switch_mode()
        at_start = plain_attributes(module, registered)
        outputs, after_one = run(batch)
        written = changed_attributes(at_start, after_one)
        if not written:
            return
        kept = changed_attributes(after_one, run(batch)[1])
    if not kept:
        with restored(module):
            traced.switch_mode()
            run([tensor.roll(1, 0) / 2 if tensor.is_floating_point() else tensor.roll(1, 0) for tensor in batch])
            later = run(batch)[0]
        kept = [] if len(later) == len(outputs) and all(map(agree, later, outputs)) else written
    if kept:
        raise ExportError(
            f"forward keeps state in the plain attribute {', '.join(kept[:3])}, which neither a graph nor a checkpoint "
            "has; make it a buffer with register_buffer and change it in place, or remove it"
        )


def run_graph(program: ExportedProgram, traced: Traced, batch: list[Tensor]) -> Sequence[Tensor]:
    state = {**program.constants, **tensors_of(traced)}
    given = iter(batch)
    specs = program.graph_signature.input_specs
    outputs: Sequence[Tensor] = program.graph_module(
        *(next(given) if spec.kind == InputKind.USER_INPUT else state[spec.target or ""] for spec in specs)
    )
    return outputs


def compare(program: ExportedProgram, traced: Traced, batch: list[Tensor], has_gradients: bool) -> None:
    case = f"in {'training' if traced.trains else 'evaluation'} mode, on a batch of shape {list(batch[0].shape)}"
    expected = observe(traced, lambda: traced([tensor.clone() for tensor in batch]), has_gradients)
    try:
        actual = observe(
            traced, lambda: run_graph(program, traced, [tensor.clone() for tensor in batch]), has_gradients
        )
    except RuntimeError as error:
        raise ExportError(f"{case}, the graph fails where the module does not: {error}") from error
    if traced.is_backbone:
        require_rows(expected.values["output", "0"], len(batch[0]))
    if lost := sorted(expected.written - actual.written):
        raise ExportError(f"{case}, forward writes {lost[0]!r}, and the graph does not. {REASONS['change of']}.")
    titles = {str(index): name for index, name in enumerate(traced.output_names)}
    for kind, name in {**expected.values, **actual.values}:
        wanted, got = expected.values.get((kind, name)), actual.values.get((kind, name))
        wanted = torch.zeros_like(actual.values[kind, name]) if wanted is None else wanted
        if not agree(torch.zeros_like(wanted) if got is None else got, wanted):
            title = titles.get(name, name) if kind == "output" else name
            raise ExportError(f"{case}, the graph's {kind} {title!r} differs from the module's. {REASONS[kind]}.")


def check(
    program: ExportedProgram, traced: Traced, inputs: Mapping[str, Tensor], dynamic: Mapping[str, Sequence[int]]
) -> int:
    """Returns the smallest batch that the graph is right for."""
    batch = rows_of(inputs, 3)
    for index, name in enumerate(inputs):
        for dimension in dynamic.get(name, ()):
            batch[index] = batch[index].narrow(dimension, 0, batch[index].shape[dimension] - 1).contiguous()
    compare(program, traced, batch, has_gradients=traced.trains)
    try:
        compare(program, traced, rows_of(inputs, 1), has_gradients=False)
    except (ExportError, RuntimeError, ValueError):
        # Tracing assumes more than one sample. The module itself may need them too, as BatchNorm1d does.
        return 2
    return 1
