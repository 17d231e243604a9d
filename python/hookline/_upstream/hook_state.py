"""What a checkpoint keeps of a hook that was not written to be saved: the attributes that change while it runs."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from hookline import _C
from hookline._attributes import Fingerprint, can_be_saved, leaves_of, restore_attribute
from hookline._module_state import is_helper

# Objects of these are the run's, and not the hook's.
OF_THE_RUN = ("hookline", "logging", "mmengine.visualization", "mmengine.logging", "torch.utils", "torch.optim")


def _has_state_dict(value: object) -> bool:
    return all(callable(getattr(value, name, None)) for name in ("state_dict", "load_state_dict"))


def _is_of_the_run(value: object) -> bool:
    return any(base.__module__.startswith(OF_THE_RUN) for base in type(value).__mro__)


def _storages(value: Any) -> set[int]:
    return {leaf.untyped_storage()._cdata for leaf in leaves_of(value) if isinstance(leaf, Tensor)}


class HookState:
    """Compares a hook with how it was after its `before_run`, which a resumed run calls too."""

    def __init__(self, hook: Any, model: nn.Module | None, edits_checkpoints: bool) -> None:
        self._hook, self._model = hook, model
        self._name = type(hook).__name__
        # A hook that edits checkpoints keeps its modules there itself.
        self._saves_modules = not edits_checkpoints
        self._before: dict[tuple[str, str], Fingerprint] = {}
        self._has_warned = False
        self._loaded: dict[str, Any] = {}
        self._device = torch.device("cpu")

    def _attributes(self) -> Iterator[tuple[tuple[str, str], Any]]:
        """The hook's own, and those of the plain objects that it holds."""
        for name, value in vars(self._hook).items():
            if _is_of_the_run(value):
                continue
            yield ("", name), value
            if is_helper(value) and not _has_state_dict(value) and not isinstance(value, dict):
                yield from (((name, inner), member) for inner, member in vars(value).items())

    def _stateful(self) -> dict[str, Any]:
        if _has_state_dict(self._hook):
            return {"": self._hook}
        of_model = {id(part) for part in self._model.modules()} if self._model else set()
        return {
            name: value
            for (owner, name), value in self._attributes()
            if not owner and self._saves_modules and _has_state_dict(value) and id(value) not in of_model
        }

    def _fingerprints(self) -> dict[tuple[str, str], Fingerprint]:
        # A tensor may be a copy of the first weights, which a resumed run no longer has.
        return {key: Fingerprint(value) for key, value in self._attributes() if not _storages(value)}

    def remember(self) -> None:
        self._before = self._fingerprints()

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[None]:
        """Around mmengine's `before_train`, which follows a resume. What it sets is no state, and replaces none."""
        earlier = self._fingerprints()
        yield
        self._before |= {key: now for key, now in self._fingerprints().items() if now != earlier.get(key)}
        self._restore_attributes()
        self._loaded = {}

    def save(self) -> dict[str, Any]:
        stateful = self._stateful()
        of_model = _storages(list(self._model.state_dict(keep_vars=True).values())) if self._model else set()
        changed = {
            ".".join(key): value
            for key, value in (() if "" in stateful else self._attributes())
            if not _has_state_dict(value)
            and not _storages(value) & of_model
            and Fingerprint(value) != self._before.get(key)
        }
        state = {
            "attributes": {name: value for name, value in changed.items() if can_be_saved(value)},
            "state_dicts": {name: [value.state_dict()] for name, value in stateful.items()},
            "unsaved": [name.lstrip(".") for name, value in changed.items() if not can_be_saved(value)],
        }
        if state["unsaved"] and not self._has_warned:
            self._has_warned = True
            self._warn(state["unsaved"], "a resume")
        return {key: value for key, value in state.items() if value}

    def _warn(self, names: Any, what: str) -> None:
        _C.log_warning(
            f"{self._name} has changed {', '.join(names)}, which a checkpoint cannot hold, so {what} may not be exact; "
            "give the hook a state_dict and a load_state_dict"
        )

    def load(self, state: dict[str, Any], device: torch.device) -> None:
        if state.get("unsaved"):
            self._warn(state["unsaved"], "this resume")
        stateful = self._stateful()
        for name, [saved] in state.get("state_dicts", {}).items():
            if name in stateful:
                stateful[name].load_state_dict(saved)
            else:
                self._warn([name], "this resume")
        self._loaded, self._device = state.get("attributes", {}), device
        self._restore_attributes()

    def _restore_attributes(self) -> None:
        for path, value in copy.deepcopy(self._loaded).items():  # The hook gets to own them.
            helper, _, name = path.partition(".")
            owner = getattr(self._hook, helper, None) if helper else self._hook
            if owner is not None:
                in_place = isinstance(getattr(owner, name, None), type(value))  # So that it keeps its class.
                restore_attribute(owner, name, value, self._device, in_place)
                self._before.pop((helper, name), None)
