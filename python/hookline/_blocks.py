"""The blocks of a Python module, which FSDP gathers one at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import nn

from hookline import _C

# Each block costs collectives, so smaller ones join their parent.
MOST_BLOCKS = 200
# These need no data.
METADATA = {
    "shape",
    "size",
    "dim",
    "ndim",
    "numel",
    "dtype",
    "device",
    "layout",
    "requires_grad",
    "is_cuda",
    "is_floating_point",
}


@dataclass
class Block:
    module: nn.Module
    parameters: dict[str, nn.Parameter]


def is_compiled_wrapper(module: nn.Module) -> bool:
    return "_orig_mod" in module._modules


def _is_compiled(module: nn.Module) -> bool:
    return is_compiled_wrapper(module) or module._compiled_call_impl is not None


def _takes_forward_hooks(module: nn.Module) -> bool:
    return not isinstance(module, torch.jit.ScriptModule) and type(module).forward is not nn.Module.forward


def compiled_parts(module: nn.Module) -> Iterator[nn.Module]:
    return filter(_is_compiled, module.modules())


def choose_blocks(model: nn.Module) -> list[Block]:
    """The items of lists and Sequentials. A parameter that several modules have belongs to none."""
    uses = Counter(id(value) for _, value in model.named_parameters(remove_duplicate=False))
    smallest = sum(value.numel() for value in model.parameters()) / MOST_BLOCKS
    blocks = []

    def unclaimed(module: nn.Module, prefix: str) -> dict[str, nn.Parameter]:
        is_leaf = _is_compiled(module) or isinstance(module, torch.jit.ScriptModule)
        own = {name: value for name, value in module.named_parameters(prefix, recurse=is_leaf) if uses[id(value)] == 1}
        for name, child in () if is_leaf else module.named_children():
            members = unclaimed(child, f"{prefix}.{name}".lstrip("."))
            is_item = isinstance(module, nn.Sequential | nn.ModuleList) and _takes_forward_hooks(child)
            is_item = is_item or is_compiled_wrapper(child)
            if is_item and members and sum(value.numel() for value in members.values()) >= smallest:
                blocks.append(Block(child, members))
            else:
                own |= members
        return own

    unclaimed(model, "")
    return blocks


class _ShardedParameter(nn.Parameter):
    """In a forward pass, the class of a parameter whose block is not gathered. Using it gathers all blocks."""

    on_use: ClassVar[Callable[[], None]]

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        if name not in METADATA:
            cls.on_use()
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))


class BlockHooks:
    """Tells the engine when a forward pass enters and leaves each block, and when it reaches into one from outside."""

    def __init__(self, blocks: list[Block], handles: list[_C.Block], cleanup: ExitStack) -> None:
        self._gather_all = handles[0].gather_all
        self._plain = [
            [value for value in block.parameters.values() if type(value) is nn.Parameter] for block in blocks
        ]
        self._is_watching = False
        self._has_explained = False
        for block, handle, plain in zip(blocks, handles, self._plain, strict=True):
            enter, leave = self._hooks_for(handle, plain)
            cleanup.enter_context(block.module.register_forward_pre_hook(enter, prepend=True))
            cleanup.enter_context(block.module.register_forward_hook(leave, always_call=True))

    def _hooks_for(self, handle: _C.Block, plain: list[nn.Parameter]) -> tuple[Any, Any]:
        def enter(*_: object) -> None:
            handle.enter()
            self._watch(plain, False)

        def leave(*_: object) -> None:
            self._watch(plain, self._is_watching)
            handle.leave()

        return torch.compiler.disable(enter), torch.compiler.disable(leave)

    @staticmethod
    def _watch(parameters: list[nn.Parameter], on: bool) -> None:
        for value in parameters:
            value.__class__ = _ShardedParameter if on else nn.Parameter

    def _watch_all(self, on: bool) -> None:
        self._is_watching = on
        for plain in self._plain:
            self._watch(plain, on)

    def _on_use(self) -> None:
        self._watch_all(False)
        self._gather_all()
        if not self._has_explained:
            self._has_explained = True
            _C.log_info("The model uses a parameter outside its module, so FSDP keeps all gathered in such a pass")

    @contextmanager
    def forward_pass(self) -> Iterator[None]:
        autograd = vars(torch.autograd)
        run_backward = autograd["_engine_run_backward"]

        def gather_and_run_backward(*arguments: Any, **keywords: Any) -> Any:  # As for a gradient penalty.
            self._on_use()
            return run_backward(*arguments, **keywords)

        _ShardedParameter.on_use = torch.compiler.disable(self._on_use)
        autograd["_engine_run_backward"] = gather_and_run_backward
        self._watch_all(True)
        try:
            yield
        finally:
            self._watch_all(False)
            autograd["_engine_run_backward"] = run_backward
            del _ShardedParameter.on_use
