"""Kills a run with SIGKILL again and again, at random moments and in the middle of saves, and resumes it each time.

Exits with 0 if it ends on exactly the weights of a run that was never killed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

DATA = Path(__file__).resolve().parent / "parity/data"
ITERS_PER_EPOCH = 11
SAVE_INTERVAL = 5


def recipe(epochs):
    data = {"type": "ArrayDataset", "inputs": str(DATA / "x_ragged.npy"), "labels": str(DATA / "y_ragged.npy")}
    return {
        "model": {"type": "MLP", "dims": [6, 400, 400, 3], "norm_cfg": {"type": "BN1d"}, "dropout": 0.2},
        "data": {"samples_per_gpu": 8, "workers_per_gpu": 2, "train": data, "val": data},
        "optimizer": {"type": "AdamW", "lr": 1e-3},
        "optimizer_config": {"update_interval": 3, "grad_clip": {"max_norm": 1}},
        "fp16": {"opt_level": "O2", "loss_scale": {"growth_interval": 5}},
        "lr_config": {"policy": "CosineAnnealing", "by_epoch": False, "min_lr": 0},
        "evaluation": {"save_best": "auto"},
        "checkpoint_config": {"by_epoch": False, "interval": SAVE_INTERVAL, "max_keep_ckpts": 1},
        "total_epochs": epochs,
        "seed": 0,
    }


def is_saving(folder):
    return any(name.endswith("partial") for name in os.listdir(folder))


def kill_once(command, folder, chance):
    """Returns whether a save was cut short, or None if the run ended first."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        if chance.random() < 0.1:
            time.sleep(chance.uniform(0, 0.5))  # While it starts up or resumes.
        else:
            next((line for line in run.stdout if "Hooks run" in line), None)
            time.sleep(chance.uniform(0, 0.06))
            aims_at_a_save = chance.random() < 0.5
            while aims_at_a_save and run.poll() is None and not is_saving(folder):
                pass
        run.kill()
    if run.returncode > 0:
        sys.exit(f"the run failed with status {run.returncode}")
    return is_saving(folder) if run.returncode < 0 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="build/bin/hookline")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    epochs = 8 * options.kills
    with tempfile.TemporaryDirectory() as scratch:
        config, straight, killed = (Path(scratch, name) for name in ("exp.json", "straight", "killed"))
        config.write_text(json.dumps(recipe(epochs)))
        killed.mkdir()
        command = [options.binary, "train", config, "--auto-resume", "--work-dir"]
        subprocess.run([*command, straight], check=True, stdout=subprocess.DEVNULL)
        outcomes = [kill_once([*command, killed], killed, chance) for _ in range(options.kills)]
        survived = [int(file.stem.split("_")[1]) for file in killed.glob("iter_*.pth")]
        subprocess.run([*command, killed], check=True, stdout=subprocess.DEVNULL)
        last = f"iter_{epochs * ITERS_PER_EPOCH}.pth"
        wanted, got = (torch.load(folder / last)["state_dict"] for folder in (straight, killed))

    is_same = all(torch.equal(got[name], wanted[name]) for name in wanted)
    kills = sum(outcome is not None for outcome in outcomes)
    print(
        f"{kills} kills, {sum(map(bool, outcomes))} of them during a save, over {max(survived, default=0)} iterations"
    )
    print("the weights are identical" if is_same else "the weights differ")
    return 0 if is_same and kills == options.kills and any(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
