"""A torch.optim optimizer, as the engine's HostedOptimizer drives it."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, optim

from hookline._attributes import can_be_saved
from hookline.errors import Error

# These treat each element by itself, so under FSDP they update shards, and their state is sharded too.
ELEMENTWISE = (
    optim.ASGD,
    optim.Adadelta,
    optim.Adagrad,
    optim.Adam,
    optim.AdamW,
    optim.Adamax,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.Rprop,
    optim.SGD,
)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def _state_in(group: dict[str, Any]) -> dict[str, Any]:
    """What an optimizer keeps in a group besides its options, as timm's Lamb does its count of steps."""
    others = {key: value for key, value in group.items() if key not in ("params", "lr") and not _is_plain(value)}
    return {key: value for key, value in others.items() if can_be_saved(value)}


def _options_of(group: dict[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in group.items() if key not in ("params", "param_names") and _is_plain(value)}
    options["lr"] = float(group.get("lr") or 0)  # It may be a tensor, or None where the optimizer chooses its own.
    return options


class OptimizerAdapter:
    """Takes an optimizer, or what builds one from parameter groups once the engine has made those."""

    def __init__(self, source: optim.Optimizer | Callable[[Any], optim.Optimizer], cleanup: ExitStack) -> None:
        self._build = None if isinstance(source, optim.Optimizer) else source
        self._cleanup = cleanup
        # Until then, one for a placeholder shows its options.
        self._optimizer = (
            source if isinstance(source, optim.Optimizer) else source([torch.nn.Parameter(torch.zeros(2, 2))])
        )
        self.defaults = _options_of(
            self._optimizer.defaults if self._optimizer.defaults else self._optimizer.param_groups[0]
        )
        self.name = type(self._optimizer).__name__
        self.is_elementwise = type(self._optimizer) in ELEMENTWISE
        self._takes_closure = (
            not self.is_elementwise and "closure" in inspect.signature(type(self._optimizer).step).parameters
        )
        self._sizes: list[int] = []

    def grouped_tensors(self) -> list[list[Tensor]]:
        return [] if self._build else [group["params"] for group in self._optimizer.param_groups]

    def hold(self, groups: list[tuple[list[Tensor], dict[str, Any]]]) -> None:
        self._sizes = [len(tensors) for tensors, _ in groups]
        if self._build:
            self._optimizer = self._build(
                [{"params": tensors, **self._own_options(options)} for tensors, options in groups]
            )
        else:
            self._cleanup.callback(self._swap, [list(tensors) for tensors in self.grouped_tensors()])
            self._swap([tensors for tensors, _ in groups])

    def _own_options(self, options: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in options.items() if key != "initial_lr" and value != self.defaults.get(key)}

    def _swap(self, grouped: list[list[Tensor]]) -> None:
        state = self._optimizer.state
        for group, tensors in zip(self._optimizer.param_groups, grouped, strict=False):
            for old, new in zip(group["params"], tensors, strict=False):
                if old in state and (own := state.pop(old)) and old.shape == new.shape:
                    state[new] = own
            group["params"][:] = tensors  # In place, as LBFGS keeps the list.

    def step(self, closure: Callable[[], float] | None) -> None:
        if self._sizes != [len(group["params"]) for group in self._optimizer.param_groups]:
            raise Error(
                "the optimizer's parameters have changed during the run; give it all at the start, and freeze some"
            )
        if isinstance(self._optimizer, optim.SparseAdam):  # The engine has made the gradients dense.
            for tensor in (tensor for group in self._optimizer.param_groups for tensor in group["params"]):
                tensor.grad = None if tensor.grad is None else tensor.grad.to_sparse(1)
        if closure and self._takes_closure:
            self._optimizer.step(lambda: torch.tensor(closure(), dtype=torch.float64))  # type: ignore[arg-type,return-value]
        else:
            self._optimizer.step()

    def get_options(self, group: int) -> dict[str, Any]:
        return _options_of(self._optimizer.param_groups[group])

    def set_option(self, group: int, key: str, value: Any) -> None:
        options = self._optimizer.param_groups[group]
        if isinstance(options.get(key), Tensor):
            options[key].fill_(value)
        else:
            options[key] = value

    def get_states(self) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Each parameter's, and whatever else its state_dict has."""
        saved = dict(self._optimizer.state_dict())
        groups = saved.pop("param_groups")
        count = sum(len(group["params"]) for group in groups)
        if any(in_groups := list(map(_state_in, groups))):
            saved["param_groups"] = in_groups
        saved["state"] = dict(saved["state"])
        states = [dict(saved["state"].pop(index, {})) for index in range(count)]
        return states, {key: value for key, value in saved.items() if key != "state" or value}

    def set_states(self, states: list[dict[str, Any]], rest: dict[str, Any]) -> None:
        by_index = {index: state for index, state in enumerate(states) if state}
        own = self._optimizer.state_dict()
        for group, saved in zip(own["param_groups"], rest.pop("param_groups", ()), strict=False):
            group.update(saved)
        self._optimizer.load_state_dict(own | rest | {"state": rest.get("state", {}) | by_index})
