"""Records the operators that a function runs, in C++ too, as a graph for inputs of other sizes.

C++ and much Python code take sizes as plain numbers, which a trace keeps as constants. So the function is traced at
several sizes, and each number that differs between the traces becomes the size of an earlier tensor that it follows.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from hookline.errors import Error

Function = Callable[[Tensor], Tensor]
Shape = tuple[int, int, int]
# A number in each of the traces.
Numbers = tuple[int, ...]

aten = torch.ops.aten


def record(function: Function, example: Tensor) -> fx.GraphModule:
    module: fx.GraphModule = make_fx(function, _error_on_data_dependent_ops=False)(example)
    # What the result does not need may differ from size to size.
    used: set[fx.Node] = set()
    for node in reversed(module.graph.nodes):
        if node.op in ("output", "placeholder") or not used.isdisjoint(node.users) or writes_into(node, used):
            used.add(node)
        else:
            module.graph.erase_node(node)
    return module


def writes_into(node: fx.Node, used: set[fx.Node]) -> bool:
    """Whether it changes a tensor of which some view is read later."""
    if not isinstance(node.target, torch._ops.OpOverload) or not node.target._schema.is_mutable:
        return False
    base = node.kwargs.get("out", node.args[0])
    while isinstance(base, fx.Node) and is_alias(base):
        base = base.args[0]
    return isinstance(base, fx.Node) and is_read(base, used)


def is_alias(node: fx.Node) -> bool:
    target = node.target
    return isinstance(target, torch._ops.OpOverload) and (target.is_view or target._schema.is_mutable)


def is_read(node: fx.Node, used: set[fx.Node]) -> bool:
    return any(user in used or (is_alias(user) and user.args[0] is node and is_read(user, used)) for user in node.users)


class Sizes:
    """The axes of the tensors so far."""

    def __init__(self, graph: fx.Graph) -> None:
        self._graph = graph
        self._axes: dict[Numbers, tuple[fx.Node, int]] = {}

    def add(self, twins: Sequence[fx.Node]) -> None:
        values = [node.meta.get("val") for node in twins]
        if shapes := [value.shape for value in values if isinstance(value, Tensor)]:
            for axis, numbers in enumerate(zip(*shapes, strict=True)):
                if len(set(numbers)) > 1 and min(numbers) > 0:
                    self._axes.setdefault(numbers, (twins[0], axis))

    def expression(self, wanted: Numbers, factors: int = 3) -> Any:
        """A constant, an axis, or a product of those. None if there is none."""
        if len(set(wanted)) == 1:
            return wanted[0]
        if wanted in self._axes:
            return self._graph.call_function(aten.sym_size.int, self._axes[wanted])
        for axis in reversed(self._axes) if factors > 1 else ():
            quotients, rests = zip(*map(divmod, wanted, axis), strict=True)
            if not any(rests) and (factor := self.expression(quotients, factors - 1)) is not None:
                return self._graph.call_function(operator.mul, (self.expression(axis), factor))
        return None

    def merged(self, twins: Sequence[Any]) -> Any:
        """One argument for all the traces."""
        first = twins[0]
        if isinstance(first, list | tuple):
            return type(first)([self.merged(each) for each in zip(*twins, strict=True)])
        if isinstance(first, fx.Node) or all(each == first for each in twins):
            return first
        if not isinstance(first, int) or (found := self.expression(tuple(twins))) is None:
            raise Error(f"the model cannot be traced: it computes the numbers {list(twins)} from the input's size")
        return found


def for_each_axis(value: Any, parameter: torch.Argument) -> Any:
    """C++ gives one stride or the like for all axes, which the exporter does not expect."""
    axes = parameter.N  # type: ignore[attr-defined]
    return list(value) * axes if axes and isinstance(value, list | tuple) and len(value) == 1 else value


def trace(function: Function, examples: list[Tensor]) -> fx.GraphModule:
    modules = [record(function, example) for example in examples]
    traces = [list(module.graph.nodes) for module in modules]
    if len({tuple(node.target for node in nodes if node.op == "call_function") for nodes in traces}) > 1:
        raise Error("the model cannot be traced: it runs other operators for another size of input")
    graph = modules[0].graph
    sizes = Sizes(graph)
    for twins in zip(*traces, strict=True):
        node = twins[0]
        with graph.inserting_before(node):
            node.args = sizes.merged([each.args for each in twins])
        sizes.add(twins)
        if isinstance(node.target, torch._ops.OpOverload):
            node.args = tuple(map(for_each_axis, node.args, node.target._schema.arguments))
        # A view holds for the strides that this run's kernels happened to give.
        if node.target in (aten.view.default, aten._unsafe_view.default) and not any(map(is_alias_written, node.users)):
            node.target = aten.reshape.default
    modules[0].recompile()
    return modules[0]


def is_alias_written(node: fx.Node) -> bool:
    return is_alias(node) and (node.target._schema.is_mutable or any(map(is_alias_written, node.users)))  # type: ignore[union-attr]
