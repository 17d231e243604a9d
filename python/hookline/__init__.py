"""Trains PyTorch modules, loaders and hooks on hookline's C++ engine.

runner = hookline.Runner(model, max_epochs=2, optimizer=dict(type="AdamW", lr=0.01))
runner.run(train_loader, val_loader)

results = hookline.train("recipe.py", cfg_options={"optimizer.lr": 0.02})
"""

# First, since it loads the engine or says why it cannot.
from hookline._engine import __version__

# isort: split
from hookline._C import (
    LogRecord,
    Optimizer,
    Outputs,
    Parameter,
    UpdateReport,
    log_info,
    log_warning,
    seed_sample,
)
from hookline.distributed import launch
from hookline.errors import ConfigError, Error
from hookline.hooks import Hook, LoggerHook, OptimizerHook
from hookline.lr_scheduler import LRSchedulerHook
from hookline.metrics import Metric
from hookline.registry import COLLATE_FNS, DATASETS, HOOKS, METRICS, MODELS, OPTIMIZERS
from hookline.runner import HookHandle, Results, Runner, train

__all__ = [
    "COLLATE_FNS",
    "DATASETS",
    "HOOKS",
    "METRICS",
    "MODELS",
    "OPTIMIZERS",
    "ConfigError",
    "Error",
    "Hook",
    "HookHandle",
    "LRSchedulerHook",
    "LogRecord",
    "LoggerHook",
    "Metric",
    "Optimizer",
    "OptimizerHook",
    "Outputs",
    "Parameter",
    "Results",
    "Runner",
    "UpdateReport",
    "__version__",
    "launch",
    "log_info",
    "log_warning",
    "seed_sample",
    "train",
]
