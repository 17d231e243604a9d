"""Upstream's hooks as ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hookline import _C
from hookline._loader import MapLoader
from hookline._upstream.data_state import are_same
from hookline._upstream.hook_state import HookState
from hookline._upstream.source import names_used_by
from hookline.hooks import Hook

if TYPE_CHECKING:
    from hookline._upstream.generation import Generation
    from hookline.runner import Runner

# In a checkpoint's meta: the events in which a hook changed what no checkpoint holds, such as a pipeline.
REPLAYS = "hook_replays"
EPOCH_EVENTS = ("before_train_epoch", "after_train_epoch")


def _structure(generation: Generation) -> list[Any]:
    """It differs once a part of the training data or of the model has been replaced."""
    modules = generation.model.module.modules() if generation.model else ()
    of_model = [value for part in modules for value in (part, *filter(callable, vars(part).values()))]
    return of_model + (generation.data_state.structure() if generation.data_state else [])


class HostedHook(Hook):
    """Passes each of our events on as the generation's runner would."""

    def __init__(self, generation: Generation, hook: Any, priority: str | int | None) -> None:
        self.hook, self._generation, self._view = hook, generation, generation.view
        chosen: Any = getattr(hook, "priority", "NORMAL") if priority is None else priority
        hook.priority = self.priority = getattr(chosen, "value", chosen)
        self._uses_model = "model" in names_used_by(hook.__class__)
        self._is_sharded = False
        model = generation.model.module if generation.model else None
        self.state = HookState(hook, model, self.overrides("before_save_checkpoint"))

    def overrides(self, method: str) -> bool:
        own, base = getattr(self.hook, method, None), getattr(self._view.hook_class, method, None)
        return own is not None and getattr(own, "__func__", own) is not base

    def handles(self, event: str) -> bool:
        return event == "before_run" or any(map(self.overrides, self._view.METHODS_FOR.get(event, ())))

    def on_register(self, runner: Runner) -> None:
        self._is_sharded = any(parameter.is_sharded for parameter in runner.parameters())

    def call(self, method: str, **arguments: Any) -> None:
        if not hasattr(self.hook, method):
            return
        if self._is_sharded and self._uses_model:
            self._generation.runner.gather_parameters()
        with self._generation.in_upstream():
            getattr(self.hook, method)(self._view, **arguments)
        self._view.after_hook(method)

    def dispatch(self, event: str) -> None:
        if event not in EPOCH_EVENTS:
            return self._view.dispatch(self, event)
        generation, data = self._generation, self._generation.data_state
        before, options = _structure(generation), data and data.changed_options()
        self._view.dispatch(self, event)
        is_replaced = not are_same(before, _structure(generation))
        if is_replaced:
            self._view.note_replay([generation.hooks.index(self), type(self.hook).__name__, event])
        if data and (is_replaced or options != data.changed_options()):
            data.remember()
            if isinstance(generation.train_loader, MapLoader):
                generation.train_loader.restart_workers()

    def state_dict(self) -> Mapping[str, Any]:
        return self.state.save()

    def load_state_dict(self, state: Any) -> None:
        self.state.load(state, self._generation.runner.device)


for _event in _C.EVENTS:
    setattr(HostedHook, _event, lambda self, runner, event=_event: self.dispatch(event))


class Bookkeeper(Hook):
    """Does what upstream's runner does around its hooks. It comes before all of them."""

    def __init__(self, generation: Generation) -> None:
        self._generation, self._view = generation, generation.view
        self._names = set(generation.model.module.state_dict(keep_vars=True)) if generation.model else set()

    def on_register(self, runner: Runner) -> None:
        self._view.on_register()
        runner.at_resume(self._before_resume)

    def _late_aliases(self) -> dict[str, str]:
        """The other names that parameters have been given since the run was set up, each with its first."""
        model, first = self._generation.model, dict[int, str]()
        named = model.module.named_parameters(remove_duplicate=False) if model else ()
        owners = {name: first.setdefault(id(value), name) for name, value in named}
        return {name: owner for name, owner in owners.items() if name not in self._names and owner in self._names}

    def _before_resume(self, checkpoint: dict[str, Any]) -> None:
        """The hooks may add to the model or change the data. What they do to its weights is overwritten next."""
        view, hooks, meta = self._view, self._generation.hooks, checkpoint["meta"]
        progress = checkpoint.get("hookline", {}).get("progress", meta)
        view.before_resume(meta)
        with view.at_position(progress.get("epoch", 0), progress.get("iter", 0)):
            view.start_hooks()
        for alias in self._late_aliases():
            checkpoint["state_dict"].pop(alias, None)
        for index, name, event, epoch, iteration in meta.get(REPLAYS, ()):
            if index < len(hooks) and type(hooks[index].hook).__name__ == name:
                with view.at_position(epoch, iteration):
                    hooks[index].dispatch(event)
        if self._generation.data_state:
            self._generation.data_state.warn_of_caches()

    def before_run(self, runner: Runner) -> None:
        self._view.keep_up("before_run")

    def before_train_epoch(self, runner: Runner) -> None:
        self._view.keep_up("before_train_epoch")

    def before_train_iter(self, runner: Runner) -> None:
        if runner.inner_iter == 0 and self._generation.model:
            self._generation.before_train_pass()
        self._view.keep_up("before_train_iter")

    def after_train_iter(self, runner: Runner) -> None:
        self._view.keep_up("after_train_iter")

    def after_train_epoch(self, runner: Runner) -> None:
        self._view.keep_up("after_train_epoch")

    def before_val_epoch(self, runner: Runner) -> None:
        self._generation.val_pass = None
        if runner.is_evaluating and self._generation.model:
            self._generation.draw_base_seed("val_dataloader")

    def before_val_iter(self, runner: Runner) -> None:
        self._view.keep_up("before_val_iter")

    def after_val_iter(self, runner: Runner) -> None:
        self._view.keep_up("after_val_iter")

    def after_val_epoch(self, runner: Runner) -> None:
        self._view.keep_up("after_val_epoch")

    def before_save_checkpoint(self, runner: Runner) -> None:
        if aliases := self._late_aliases():
            weights = runner.checkpoint["state_dict"]
            weights.update({alias: weights[name] for alias, name in aliases.items()})
        self._view.keep_up("before_save_checkpoint")

    def state_dict(self) -> Mapping[str, Any]:
        data = self._generation.data_state if self._generation.hooks else None
        return {
            "has_drawn": self._generation.has_drawn,
            "runner": self._view.state_dict(),
            "data": data and data.save(),
        }

    def load_state_dict(self, state: Any) -> None:
        self._generation.has_drawn = state["has_drawn"]
        self._view.load_state_dict(state["runner"])
        if state["data"] and self._generation.data_state:
            self._generation.data_state.load(state["data"])
