"""Searches the rate and the weight decay of an mmengine recipe with Optuna, through each run's results.json.

python sweep.py configs/finetune_resnet18.json accuracy/top1 --trials 10 model.head.num_classes=3
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import optuna

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("config")
parser.add_argument("metric", help="one that improves upwards")
parser.add_argument("overrides", nargs="*", help="for --cfg-options")
parser.add_argument("--trials", type=int, default=10)
options = parser.parse_intermixed_args()


def objective(trial: optuna.Trial) -> float:
    folder = Path(f"work_dirs/sweep/{trial.number}")
    ranges = {"lr": (1e-4, 1e-1), "weight_decay": (1e-5, 1e-1)}
    chosen = [
        f"optim_wrapper.optimizer.{key}={trial.suggest_float(key, *ends, log=True)}" for key, ends in ranges.items()
    ]
    words = ["train", options.config, "--work-dir", str(folder), "--cfg-options", *options.overrides, *chosen]
    if subprocess.run([sys.executable, "-m", "hookline", *words], stdout=subprocess.DEVNULL).returncode == 2:
        sys.exit("The config is at fault")
    results = json.loads((folder / "results.json").read_text())
    if results["status"] not in ("finished", "stopped"):
        raise optuna.TrialPruned(results["reason"])
    if options.metric not in results["best"]:
        sys.exit(f"The run has no score {options.metric}, only {', '.join(results['best'])}")
    trial.set_user_attr("checkpoint", results["best"][options.metric]["checkpoint"])
    return float(results["best"][options.metric]["value"])


study = optuna.create_study(direction="maximize")
study.optimize(objective, n_trials=options.trials)
print(study.best_value, study.best_params, study.best_trial.user_attrs["checkpoint"])
