"""Compares a graph with its module, on other weights and batch sizes than it was traced with."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from .tracing import ExportError, Traced, rows_of

TOLERANCE = 1e-4
REASONS = {
    "output": "It may draw random numbers outside PyTorch, keep state in plain attributes, or treat sizes apart",
    "buffer": "The module may replace a buffer; change it in place instead",
    "gradient of": "Tracing drops the backward of a custom autograd.Function and backward hooks; use detach() instead",
}


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


@contextlib.contextmanager
def restored(module: nn.Module) -> Iterator[None]:
    """Puts back the module's values and modes, and the random generator."""
    saved = {name: tensor.detach().clone() for name, tensor in tensors_of(module).items()}
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for name, tensor in tensors_of(module).items():
            if name in saved:
                tensor.data.copy_(saved[name])
        module.train(modes[0][1])
        for part, was_training in modes:
            part.training = was_training


def observe(
    traced: Traced, forward: Callable[[], Sequence[Tensor]], has_gradients: bool
) -> dict[tuple[str, str], Tensor]:
    """The outputs, the buffers afterwards, and the gradients, on slightly changed weights."""
    with restored(traced.model), torch.set_grad_enabled(has_gradients):
        torch.manual_seed(0)
        parameters = {name: value for name, value in traced.model.named_parameters() if value.requires_grad}
        for value in parameters.values():
            value.data.add_(torch.rand_like(value) - 0.5, alpha=0.02)
        traced.switch_mode()
        outputs = forward()
        seen = {
            ("output", name): value.detach().clone() for name, value in zip(traced.output_names, outputs, strict=True)
        }
        seen |= {("buffer", name): value.detach().clone() for name, value in traced.model.named_buffers()}
        terms = [(value * torch.rand(value.shape)).sum() for value in outputs if value.requires_grad]
        if has_gradients and terms and parameters:
            gradients = torch.autograd.grad(torch.stack(terms).sum(), list(parameters.values()), materialize_grads=True)
            seen |= {("gradient of", name): value.to_dense() for name, value in zip(parameters, gradients, strict=True)}
        return seen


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
    for (kind, name), wanted in expected.items():
        got = actual.get((kind, name), torch.zeros_like(wanted))
        scale = float(wanted.double().nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
        if got.shape != wanted.shape or not torch.allclose(
            got.double(), wanted.double(), 0, TOLERANCE * scale + 1e-6, True
        ):
            raise ExportError(f"{case}, the graph's {kind} {name!r} differs from the module's. {REASONS[kind]}.")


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
