"""Keeps `torch.autocast` and `torch.no_grad` regions in a graph, however they are nested."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx import Graph, Node


@contextlib.contextmanager
def autocast_cache(enabled: bool) -> Iterator[None]:
    was_enabled = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(enabled)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(was_enabled)


def drop_other_devices(graph: Graph) -> None:
    """A region for another device has no effect on the traced one. hookline applies the others on any device."""
    for node in list(graph.nodes):
        if node.target is _enter_autocast and node.args[0] != "cpu":
            for end in list(node.users):
                graph.erase_node(end)
            graph.erase_node(node)


def lift_grad_modes(graph: Graph) -> None:
    """torch.export loses a change of grad mode inside an autocast region. So the region ends and restarts there."""

    def marker(target: object, arguments: tuple[object, ...], like: Node) -> Node:
        node = graph.call_function(target, arguments)  # type: ignore[arg-type]
        node.meta = dict(like.meta)
        return node

    regions: list[Node] = []
    for node in list(graph.nodes):
        if node.target is _enter_autocast:
            regions.append(node)
        elif node.target is _exit_autocast:
            node.args = (regions.pop(),)
        elif node.target is torch._C._set_grad_enabled:
            with graph.inserting_before(node):
                for start in reversed(regions):
                    marker(_exit_autocast, (start,), start)
            with graph.inserting_before(node.next):
                regions = [marker(_enter_autocast, start.args, start) for start in regions]


def clear_unused_types(graph: Graph) -> None:
    """A region that is off has its type from outside, which would tell equal graphs apart."""
    for node in graph.find_nodes(op="call_function", target=_enter_autocast):
        if not node.args[2]:
            node.update_arg(1, torch.bfloat16)


def prepare_regions(graph: Graph) -> None:
    """For a graph that has just been traced, where a region is still a node at its start and one at its end."""
    drop_other_devices(graph)
    clear_unused_types(graph)
    lift_grad_modes(graph)
