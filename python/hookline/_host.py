"""Python's side of one run: it builds the components that the engine asks for, and undoes what they leave behind."""

from __future__ import annotations

import functools
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from torch import Tensor, nn, optim

from hookline import _C, _onnx
from hookline._data import Batches, DatasetAdapter, Loader, adapt_loader
from hookline._imports import import_module
from hookline._loader import MapLoader
from hookline._module import ModuleAdapter
from hookline._module_state import has_extra_state
from hookline._objects import Objects
from hookline._optimizer import OptimizerAdapter
from hookline._order import SamplerOrder
from hookline._upstream.compat import prepare_imports
from hookline._upstream.generation import Generation, Request
from hookline._upstream.image_model import ImageModel
from hookline._upstream.prediction import predict
from hookline._upstream.substitution import generation_for, substitute
from hookline._workers import keeping_sigchld_handler
from hookline.distributed import as_default_group, without_nested_backward
from hookline.errors import ConfigError, Error
from hookline.hooks import Hook, _BuiltinHook
from hookline.metrics import adapt_metric
from hookline.registry import REGISTRIES, Entry

if TYPE_CHECKING:
    from hookline.runner import Runner


def torch_optimizers() -> dict[str, Callable[..., Any]]:
    """Those that the engine lacks."""
    builtin = _C.builtin_types("optimizer")
    found = {name: member for name, member in vars(optim).items() if isinstance(member, type) and name not in builtin}
    return {name: member for name, member in found.items() if optim.Optimizer in member.__mro__[1:]}


class SamplerState(Hook):
    """Carries the training loader's order into checkpoints."""

    def __init__(self, order: SamplerOrder) -> None:
        self._order = order

    def state_dict(self) -> Mapping[str, Any]:
        return self._order.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self._order.load_state_dict(state)


class ExtraState(Hook):
    """Completes a checkpoint's state_dict, for `load_state_dict`."""

    def __init__(self, modules: dict[str, nn.Module]) -> None:
        self._modules = modules

    def before_save_checkpoint(self, runner: Runner) -> None:
        for path, module in self._modules.items():
            runner.checkpoint["state_dict"][f"{path}._extra_state".lstrip(".")] = module.get_extra_state()


class Host:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.objects = Objects()
        self.cleanup, self._job = ExitStack(), ExitStack()
        self._module: ModuleAdapter | None = None
        self._metric_classes: Counter[type] = Counter()
        # That of training first.
        self._loaders: list[Loader] = []
        self._upstream: Generation | None = None
        self._settings: dict[str, Any] = {}
        self._evaluated: dict[int, tuple[Any, Loader]] = {}

    def __enter__(self) -> Host:
        if self.runner._host:
            raise Error("this runner is running already")
        self.runner._host = self
        self.cleanup.callback(setattr, self.runner, "_host", None)
        self.cleanup.enter_context(keeping_sigchld_handler())
        prepare_imports()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    # Types.

    def entries(self, kind: str) -> dict[str, Entry]:
        factories = (torch_optimizers() if kind == "optimizer" else {}) | REGISTRIES[kind].factories
        factories |= {name: factory for (its, name), factory in self.objects.factories.items() if its == kind}
        instances = {name: instance for (its, name), instance in self.objects.instances.items() if its == kind}
        entries = {name: self._entry_for_factory(kind, factory) for name, factory in factories.items()}
        entries |= {name: self._entry_for_instance(kind, instance) for name, instance in instances.items()}
        if kind == "model":
            for entry in entries.values():
                entry.optional["loss_weight_from"] = None
        return entries | (self._upstream.entries.get(kind, {}) if self._upstream else {})

    def substitute(self, request: Request) -> dict[str, Any]:
        generation = generation_for(request, self)
        result = substitute(generation)
        # The engine keeps the types that it has, if they are the same.
        if self._upstream is None or result.settings != self._settings or request["config"] != self._upstream.values:
            self._upstream, self._settings = generation, result.settings
            self._metric_classes.clear()
        return vars(result)

    def predicts(self) -> bool:
        return self._upstream is not None and self._upstream.hosts("model")

    def predict(self, file: str, meta: dict[str, Any]) -> list[dict[str, Any]]:
        assert self._upstream
        return predict(self._upstream, file, meta)

    def export_onnx(self, request: _onnx.Request, load: Callable[[str], Tensor], score: _onnx.Function) -> None:
        if self._upstream and self.predicts():
            model = ImageModel(self._upstream)
            request = request | {"task": model.task, "steps": self._upstream.test_pipeline()}
            with self._upstream.in_upstream():
                return _onnx.export(
                    request, model.load, model.score, self._upstream.request["dialect"], model.gives_logits
                )
        return _onnx.export(request, load, score, "mmcv", True if request["task"] == "segmentation" else None)

    def _entry_for_factory(self, kind: str, factory: Callable[..., Any]) -> Entry:
        takes_data_first = kind == "optimizer" or (kind == "collate_fn" and not isinstance(factory, type))

        def build(options: dict[str, Any]) -> Any:
            options = self.objects.to_objects(options)
            weight = options.pop("loss_weight_from", None) if kind == "model" else None
            return self._adapt(
                kind, functools.partial(factory, **options) if takes_data_first else factory(**options), weight
            )

        return Entry.of(factory, build, skips_first=takes_data_first)

    def _entry_for_instance(self, kind: str, instance: Any) -> Entry:
        def build(options: dict[str, Any]) -> Any:
            if isinstance(instance, _BuiltinHook):  # The dialect may have added to its options.
                self.cleanup.callback(setattr, instance, "options", instance.options)
                instance.options = options
            return self._adapt(kind, instance, options.get("loss_weight_from"))

        return Entry(build, takes_any=isinstance(instance, _BuiltinHook))

    def _adapt(self, kind: str, component: Any, loss_weight_from: str | None) -> Any:
        if (base := {"hook": Hook, "model": nn.Module}.get(kind)) and not isinstance(component, base):
            raise ConfigError(f"a {type(component).__name__} is no {kind}; subclass {base.__name__}")
        match kind:
            case "model":
                return self.adopt_module(ModuleAdapter(component, self.runner, loss_weight_from, self.cleanup))
            case "dataset":
                return DatasetAdapter(component, self.runner._use_distributed_sampler, self.add_loader)
            case "optimizer":
                return OptimizerAdapter(component, self.cleanup)
            case "metric":
                return adapt_metric(component, self._metric_classes)
        return component

    def adopt_module(self, adapter: ModuleAdapter) -> ModuleAdapter:
        self.runner.model, self._module = adapter.model, adapter
        return adapter

    def add_loader(self, loader: Loader) -> None:
        self._loaders.append(loader)
        self.cleanup.callback(loader.close)

    def loader_for(self, source: Any) -> Loader:
        """For a hook's evaluation. It is kept, with any persistent workers, until the run ends."""
        if id(source) not in self._evaluated:
            loader = adapt_loader(Batches(source).source, self.runner._use_distributed_sampler)
            if not getattr(source, "persistent_workers", False) and isinstance(loader, MapLoader):
                return loader
            self._evaluated[id(source)] = source, loader
            self.cleanup.callback(loader.close)
        return self._evaluated[id(source)][1]

    def has_param_groups(self, groups: list[dict[str, Any]]) -> bool:
        """Whether they are those of an optimizer that the run was given."""
        given = (instance for (kind, _), instance in self.objects.instances.items() if kind == "optimizer")
        return any(optimizer.param_groups is groups for optimizer in given)

    def has_validation(self) -> bool:
        config = self.runner.config
        return bool(
            config.get("val_dataloader") or config.get("eval_pipelines") or (config.get("data") or {}).get("val")
        )

    def import_module(self, name: str, folder: Path) -> str:
        return import_module(name, folder, self.cleanup)

    # The run.

    def join(self, group: dist.ProcessGroup, store: Any, backend: str) -> None:
        self._job.enter_context(as_default_group(group, store, backend))
        self._job.enter_context(without_nested_backward())

    def leave(self) -> None:
        self._job.close()

    def attach(self, epoch_length: int) -> None:
        runner = self.runner
        if self._module is None and (runner._loss or runner._predict):
            raise ConfigError("loss= and predict= are for a Python module, and this model is built in; remove them")
        if self._module and runner.world_size > 1:
            self._module.require_eager_batch_norms(bool(runner.config.get("sync_bn")))
        order = getattr(self._loaders[0], "order", None) if self._loaders else None
        if isinstance(order, SamplerOrder):
            runner._register_hook(SamplerState(order), None, "DataLoader")
        modules = self._module.module.named_modules(remove_duplicate=False) if self._module else ()
        if stateful := {path: module for path, module in modules if has_extra_state(module)}:
            runner._register_hook(ExtraState(stateful), "LOWEST", "ExtraState")
        if self._upstream:
            self._upstream.attach(epoch_length)
        runner._register_waiting_hooks()

    @staticmethod
    def explain(cause: BaseException | None) -> None:
        """For the command, which prints the engine's message after this."""
        if cause is not None and not isinstance(cause, Error):
            traceback.print_exception(cause)
