"""Shows the engine a module's structure, and calls the module for it."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from hookline import _C
from hookline._batches import with_objects_on
from hookline._blocks import BlockHooks, choose_blocks, compiled_parts, is_compiled_wrapper
from hookline._module_state import ModuleState, persistent_buffers
from hookline._outputs import find_predictions, sort_outputs, to_predictions
from hookline._passes import keeping_random_state
from hookline.errors import ConfigError, Error, add_note

if TYPE_CHECKING:
    from hookline.runner import Runner

ModelCall = Callable[[Any, Any], Any]
# As in the engine's LossOutputs: the losses, other tensors, the weight and the total.
Sorted = tuple[dict[str, Tensor], dict[str, Tensor], Tensor | None, Tensor | None]
# For a module that has other names for a built-in loader's fields.
POSITIONS = {"inputs": 0, "labels": 1}


@dataclass
class Node:
    module: nn.Module
    kind: _C.ModuleKind
    is_conv2d: bool
    is_synchronized: bool
    parameters: dict[str, nn.Parameter]
    buffers: dict[str, Tensor]
    children: dict[str, "Node"]


def kind_of(module: nn.Module) -> _C.ModuleKind:
    if isinstance(module, _BatchNorm):
        return _C.ModuleKind.batch_norm
    if isinstance(module, nn.LayerNorm | nn.GroupNorm | _InstanceNorm):
        return _C.ModuleKind.other_norm
    is_depthwise = isinstance(module, nn.Conv2d) and module.in_channels == module.groups
    return _C.ModuleKind.depthwise_conv if is_depthwise else _C.ModuleKind.other


def node_of(module: nn.Module) -> Node:
    return Node(
        module,
        kind_of(module),
        isinstance(module, nn.Conv2d),
        isinstance(module, nn.SyncBatchNorm),
        {name: value for name, value in module._parameters.items() if value is not None},
        persistent_buffers(module),
        {name: node_of(child) for name, child in module._modules.items() if child is not None},
    )


def require_trainable(module: nn.Module) -> None:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        raise ConfigError(f"the model is a {type(module).__name__}; pass its .module, and start several ranks")
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if nn.parameter.is_lazy(tensor):
            raise ConfigError(f"{name} has no shape yet; run one batch through the model first")
        if tensor.is_meta:
            raise ConfigError(f"{name} is on the meta device; load the model's weights first")
        if tensor.layout != torch.strided:
            _C.log_warning(f"{name} is sparse, so checkpoints leave it out; load them with strict=False")


class ModuleAdapter:
    def __init__(self, model: nn.Module, runner: "Runner", loss_weight_from: str | None, cleanup: ExitStack) -> None:
        self.model = model
        # Without the wrapper, a checkpoint has the names of the module that was compiled.
        self.module: nn.Module = model.get_submodule("_orig_mod") if is_compiled_wrapper(model) else model
        require_trainable(self.module)
        self.module.zero_grad()  # A trial's gradients would enter the first update.
        self._runner, self._weight_name, self._cleanup = runner, loss_weight_from, cleanup
        self._loss, self._predict = runner._loss, runner._predict
        self._loss_gives_predictions: bool | None = None
        self._last_iter = -1
        self._said: set[str] = set()
        # A whole model in that mode has just been loaded or evaluated.
        parts = self.module.named_modules() if self.module.training else ()
        self._were_in_eval_mode = {path: part for path, part in parts if not part.training}
        self._device = torch.device("cpu")
        self._parameters = dict(self.module.named_parameters())
        self._block_hooks: BlockHooks | None = None
        self._blocks = choose_blocks(self.module)
        self._state = ModuleState(self.module)
        for norm in self.module.modules():
            # Its own forward refuses a CPU. The engine synchronises the plain operator.
            if isinstance(norm, nn.SyncBatchNorm):
                vars(norm)["forward"] = functools.partial(_BatchNorm.forward, norm)
                cleanup.callback(vars(norm).pop, "forward")

    # Its structure.

    def tree(self) -> Node:
        return node_of(self.module)

    def tables(self) -> list[Mapping[str, Any]]:
        return [table for part in self.module.modules() for table in (part._buffers, part._parameters, part._modules)]

    def buffers(self) -> dict[str, Tensor]:
        """The engine asks once one of those tables has changed."""
        now = dict(self.module.named_parameters())
        for name in self._parameters | now:
            if now.get(name) is not self._parameters.get(name):
                raise Error(
                    f"the parameter {name} was replaced, added or removed during the run; write to it in place, or "
                    "start another run with the changed model"
                )
        return {
            f"{path}.{name}".lstrip("."): buffer
            for path, part in self.module.named_modules(remove_duplicate=False)
            for name, buffer in persistent_buffers(part).items()
        }

    def block_members(self) -> Iterator[list[nn.Parameter]]:
        return (list(block.parameters.values()) for block in self._blocks)

    def shard(self, handles: list[_C.Block]) -> None:
        self._block_hooks = BlockHooks(self._blocks, handles, self._cleanup)

    def require_eager_batch_norms(self, are_all_synchronized: bool) -> None:
        synchronized = _BatchNorm if are_all_synchronized else nn.SyncBatchNorm
        if any(isinstance(norm, synchronized) for part in compiled_parts(self.model) for norm in part.modules()):
            raise ConfigError("a BatchNorm inside torch.compile cannot be synchronised; compile the parts around it")

    def to(self, device: torch.device) -> None:
        self._device = device
        self.module.to(device)  # For the buffers that are not persistent.
        self._state = ModuleState(self.module)

    def is_channels_last(self) -> bool:
        return any(value.dim() == 4 and not value.is_contiguous() for value in self._parameters.values())

    def layer_depth(self, parameter: str) -> tuple[int, int] | None:
        """As MMPreTrain's models tell it."""
        ask = getattr(self.module, "get_layer_depth", None)
        return ask(parameter) if ask else None

    def no_weight_decay(self, part: str) -> list[str]:
        """As timm's models tell it."""
        return list(getattr(getattr(self.module, part, self.module), "no_weight_decay", list)())

    def get_extra_state(self) -> dict[str, Any] | None:
        return self._state.save(self._runner.error is not None and self._last_iter == self._runner.iter) or None

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._state.load(state, self._device)
        self._runner.at_start(self._state.restore_modes)

    # Calling it. A batch that is not from Python is a dict of a built-in loader's fields.

    def losses(self, batch: Any, is_from_python: bool) -> Sorted:
        if torch.is_grad_enabled():
            self._last_iter = self._runner.iter
        outputs = self._run(self._loss, batch, is_from_python)
        if self._loss_gives_predictions is None:
            self._look_at_first_pass(outputs)
        losses, tensors = sort_outputs(outputs)
        if not losses and not self.module.training:
            self._say_once(_C.log_warning, "The model gives no loss in eval mode, so a validation needs metrics")
        if self._weight_name is None:
            return losses, tensors, None, None
        if self._weight_name not in losses:
            raise Error(
                f'the model gave no number "{self._weight_name}"; set loss_weight_from to one of {", ".join(losses)}'
            )
        return losses, tensors, losses[self._weight_name], None

    def predictions(self, batch: Any, is_from_python: bool) -> Any:
        if self._predict:
            return self._run(self._predict, batch, is_from_python)
        if not self._loss or (is_from_python and not isinstance(batch, list | tuple)):
            return to_predictions(self._run(self._loss, batch, is_from_python))
        if self._loss_gives_predictions is None:
            with keeping_random_state():
                self.losses(batch, is_from_python)
        if self._loss_gives_predictions:
            return to_predictions(self._run(self._loss, batch, is_from_python))
        self._say_once(_C.log_info, 'Metrics score model(inputs), since loss= gives no "logits"; predict= changes that')
        inputs = batch[0 if is_from_python else "inputs"]
        return to_predictions(self._run(lambda model, given: model(given), inputs, True))

    def _say_once(self, log: Callable[[str], None], line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            log(line)

    def _look_at_first_pass(self, outputs: Any) -> None:
        self._loss_gives_predictions = find_predictions(outputs) is not None
        if switched := [path for path, part in self._were_in_eval_mode.items() if part.training]:
            _C.log_warning(
                f"{switched[0]} was in eval mode, and the run has called train(); to keep it so, override train() or "
                "call eval() in a hook"
            )

    def _run(self, call: ModelCall | None, batch: Any, is_from_python: bool) -> Any:
        if self._device.type != "cpu":
            batch = with_objects_on(batch, self._device)
        if call is None:
            call = self._call_with
            if not is_from_python and not self._takes_keywords(tuple(batch)):
                batch = tuple(batch[name] for name in sorted(batch, key=lambda name: POSITIONS.get(name, 2)))
        if self._block_hooks is None:
            return call(self.model, batch)
        with self._block_hooks.forward_pass():
            return call(self.model, batch)

    def _takes_keywords(self, names: tuple[str, ...]) -> bool:
        return all(name in self._keywords for name in names)

    @functools.cached_property
    def _keywords(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.module.forward).parameters

    def _call_with(self, model: nn.Module, batch: Any) -> Any:
        try:
            if isinstance(batch, dict | Mapping):
                return model(**batch)
            return model(*batch) if isinstance(batch, list | tuple) else model(batch)
        except TypeError as error:
            if "forward()" in str(error):
                add_note(
                    error,
                    "hookline passes a dict batch as keywords and a tuple by position, and expects a loss; "
                    "for any other model, pass loss=lambda model, batch: ..., or wrap it in one that fits. "
                    "The predict command passes no labels",
                )
            raise
