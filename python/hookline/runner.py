"""The two ways to start a run."""

from __future__ import annotations

import difflib
import os
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from torch import nn

from hookline import _C
from hookline._console import logging_to_python
from hookline._host import Host
from hookline._keywords import Keywords
from hookline._module import ModelCall
from hookline.distributed import launcher_for
from hookline.errors import ConfigError, Error
from hookline.hooks import Hook
from hookline.metrics import adapt_metric

SIGNAL_STATUS = 128


class Results(TypedDict):
    """Where a run ended."""

    metrics: dict[str, float]
    epoch: int
    iter: int
    work_dir: str
    stop_reason: str | None


@dataclass(eq=False)
class HookHandle:
    """What `register_hook` returns."""

    _waiting: list[HookHandle]
    _hook: Hook | Mapping[str, Any]
    _priority: str | int | None
    _name: str
    _of_engine: _C.HookHandle | None = None

    def remove(self) -> None:
        """At once, even during an event."""
        if self in self._waiting:
            self._waiting.remove(self)
        if self._of_engine:
            self._of_engine.remove()


def _refuse_misspelt(keywords: Iterable[str]) -> None:
    """The engine suggests a config's keys, and does not know the constructor's own."""
    own = list(Runner.__init__.__kwdefaults__ or ())
    for keyword in keywords:
        if close := difflib.get_close_matches(keyword, own, n=1, cutoff=0.9):
            raise ConfigError(f"Runner(): there is no keyword {keyword}; did you mean {close[0]}?")


class Runner(_C.Runner):
    """Trains a model in place. Hooks are given this object, and steer the run through it.

    A dict batch is passed to the module as keywords, and a tuple by position. It returns a dict of losses, one tensor,
    or an object with `.loss`.

    Args:
        model: Any module, or the config of a built-in one.
        max_epochs, max_iters: The length of the run. Give one.
        loss: `lambda model, batch: ...`, in place of that call.
        predict: The same for what metrics score. The default is the model's "logits".
        loss_weight_from: The output that the losses are means over, such as a count of tokens.
        metrics: For the validation loader. Without any, its losses are averaged.
        amp: Mixed precision, as `--amp`.
        resume: A checkpoint, or True for the newest in `work_dir` if there is one.
        launcher: "pytorch", "slurm", "mpi" or "none". torchrun and `launch` are recognised without it.
        use_distributed_sampler: False if each rank's loader has its own data already.
        keep_freed_memory: As the command does, which is faster on a CPU. It holds for the rest of the process.
        config: A config's keys, such as `optimizer`, `optimizer_config`, `lr_config`, `work_dir` and `seed`. An object
            or a class may stand wherever a component does.
    """

    model: Any
    """The Python module, or None for a built-in model. `parameters()` works for both."""

    def __init__(
        self,
        model: nn.Module | Mapping[str, Any] | None = None,
        *,
        max_epochs: int | None = None,
        max_iters: int | None = None,
        loss: ModelCall | None = None,
        predict: ModelCall | None = None,
        loss_weight_from: str | None = None,
        metrics: Any = None,
        amp: bool = False,
        resume: bool | str | os.PathLike[str] | None = False,
        launcher: str = "auto",
        use_distributed_sampler: bool = True,
        keep_freed_memory: bool = False,
        **config: Any,
    ) -> None:
        super().__init__()
        if isinstance(model, str | os.PathLike):
            raise TypeError("a runner takes a model first; for a config file, use Runner.from_config or hookline.train")
        if not isinstance(amp, bool):
            raise TypeError('amp is True or False; for bfloat16, add optimizer_config=dict(dtype="bfloat16")')
        if isinstance(loss, nn.modules.loss._Loss):
            raise TypeError("loss is no criterion; pass loss=lambda model, batch: criterion(model(batch[0]), batch[1])")
        _refuse_misspelt(config)
        self.model = model if isinstance(model, nn.Module) else None
        self._keywords = Keywords(
            config | ({} if model is None else {"model": model}),
            max_epochs,
            max_iters,
            loss_weight_from,
            metrics,
            resume,
        )
        self._loss, self._predict, self._amp, self._launcher = loss, predict, amp, launcher
        self._use_distributed_sampler, self._keep_freed_memory = use_distributed_sampler, keep_freed_memory
        self._waiting: list[HookHandle] = []
        self._host: Host | None = None

    @classmethod
    def from_config(
        cls,
        config: str | os.PathLike[str] | Mapping[str, Any],
        cfg_options: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> Runner:
        """From a recipe in JSON, YAML or Python, or from its values.

        `cfg_options` overrides values by their dotted keys. The keywords are the constructor's, and override too.
        """
        runner = cls(**keywords)
        runner._keywords.base, runner._keywords.overrides = config, dict(cfg_options or {})
        return runner

    def register_hook(
        self, hook: Hook | Mapping[str, Any], priority: str | int | None = None, name: str | None = None
    ) -> HookHandle:
        """Takes a hook, or the config of one. Its state is saved under `name`, by default that of its class."""
        if isinstance(hook, Mapping):
            priority, name = hook.get("priority", priority), name or hook["type"]
            hook = {key: value for key, value in hook.items() if key != "priority"}
        elif not isinstance(hook, Hook):
            raise TypeError(f"{hook!r} is no hook; give an instance of a subclass of hookline.Hook")
        handle = HookHandle(self._waiting, hook, priority, name or type(hook).__name__)
        if self.is_running:
            handle._of_engine = self._register_hook(hook, priority, handle._name)
        else:
            self._waiting.append(handle)
        return handle

    def on(self, event: str, function: Callable[[Runner], object], priority: str | int | None = None) -> HookHandle:
        """Calls `function(runner)` at an event: `runner.on("after_train_iter", lambda runner: print(runner.loss))`."""
        if event not in _C.EVENTS:
            raise ValueError(f'unknown event "{event}"; choose from {", ".join(_C.EVENTS)}')
        hook = Hook()
        setattr(hook, event, function)
        return self.register_hook(hook, priority, getattr(function, "__name__", "a callable"))

    def _register_waiting_hooks(self) -> None:
        for handle in list(self._waiting):
            handle._of_engine = self._register_hook(handle._hook, handle._priority, handle._name)

    def run(self, train_loader: Iterable[Any] | None = None, val_loader: Iterable[Any] | None = None) -> Results:
        """Trains, on DataLoaders or any iterables of batches, or else on the config's data.

        Whatever ends the run, it is saved first. Your code's exception then arrives as itself, Ctrl-C as
        KeyboardInterrupt, and SIGTERM as SystemExit.
        """
        with Host(self) as host, logging_to_python(), launcher_for(self._launcher) as launcher:
            config = self._keywords.to_config(host.objects, train_loader, val_loader)
            status = _C.train(host, config, self._amp, launcher, self._keep_freed_memory, self._keywords.base is None)
        if status == SIGNAL_STATUS + signal.SIGINT:
            raise KeyboardInterrupt
        if status != 0:
            raise SystemExit(status)
        return Results(
            metrics=self.metrics, epoch=self.epoch, iter=self.iter, work_dir=self.work_dir, stop_reason=self.stop_reason
        )

    def evaluate(self, loader: Iterable[Any], metrics: Sequence[Any] = ()) -> dict[str, float]:
        """For a hook: one pass in val mode, with its events. Without metrics, it averages the losses."""
        if self._host is None:
            raise Error("evaluate needs a run in progress; call it in a hook, such as in after_run")
        classes: Counter[type] = Counter()
        adapted = [metric if isinstance(metric, dict) else adapt_metric(metric, classes) for metric in metrics]
        return self._evaluate(self._host.loader_for(loader), adapted)


def train(
    config: str | os.PathLike[str] | Mapping[str, Any], cfg_options: Mapping[str, Any] | None = None, **keywords: Any
) -> Results:
    """Trains a recipe, as the command does. The arguments are those of `Runner.from_config`.

    results = hookline.train("recipe.py", cfg_options={"optimizer.lr": 0.02}, work_dir="w", amp=True)
    """
    return Runner.from_config(config, cfg_options, **keywords).run()
