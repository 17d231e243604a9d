"""Runs of upstream's scripts and of hookline, each in a fork of this process, which has imported the packages once."""

import importlib
import json
import multiprocessing
import os
import runpy
import socket
import subprocess
import sys
import traceback
from pathlib import Path
from unittest import mock

import pytest
import reseed
import torch
from small_recipes import IS_NEWER, package_folder

from hookline.__main__ import main
from hookline._upstream.compat import prepare_imports
from hookline._upstream.easycv_generation import OnCpu

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # For the checkpoints that upstream writes in these tests.
torch.set_num_threads(1)
prepare_imports()


def import_toolbox(toolbox):
    for part in ("models", "datasets", "apis", *(("engine", "evaluation", "visualization") if IS_NEWER else ())):
        importlib.import_module(f"{toolbox}.{part}")
    reseed.register(toolbox)


def in_forks(function, log, environments=({},), status=0):
    """Returns what they have printed."""

    def run(environment):
        os.environ.update(environment)
        with open(log, "a", buffering=1) as file, mock.patch("time.sleep"):
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            sys.stdout = sys.stderr = file
            try:
                ended = function()
            except BaseException:
                traceback.print_exc()
                ended = 1
        os._exit(ended or 0)

    Path(log).write_text("")
    forks = [multiprocessing.get_context("fork").Process(target=run, args=[each]) for each in environments]
    for fork in forks:
        fork.start()
    for fork in forks:
        fork.join(200)
        fork.kill()
    assert [fork.exitcode for fork in forks] == [status] * len(forks), Path(log).read_text()[-4000:]
    return Path(log).read_text()


def hookline(*words, ranks=1, status=0):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": str(ranks)}
    places = [job | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]

    def run():
        sys.argv = ["hookline", *map(str, words), *(["--launcher", "pytorch"] if ranks > 1 else [])]
        return main()

    return in_forks(run, "hookline.log", places if ranks > 1 else ({},), status)


def without_python(*words):
    done = subprocess.run([os.environ["HOOKLINE_COMMAND"], *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def upstream(toolbox, script, *words):
    def run():
        sys.argv = [str(package_folder(toolbox) / f"tools/{script}.py"), *map(str, words)]
        vars(importlib.import_module("mmengine.runner.runner" if IS_NEWER else f"{toolbox}.utils"))["collect_env"] = (
            dict
        )
        if toolbox != "easycv":
            return runpy.run_path(sys.argv[0], run_name="__main__") and 0
        # EasyCV's script wants a GPU, and its MoCo a job.
        torch.cuda.get_device_name = lambda *_: "CPU"
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        sys.argv += ["--launcher", "pytorch"]
        with OnCpu(), mock.patch("mmcv.runner.init_dist"):
            return runpy.run_path(sys.argv[0], run_name="__main__") and 0

    return in_forks(run, "upstream.log")


def train_upstream(toolbox, recipe, folder):
    upstream(
        toolbox,
        "train",
        recipe,
        "--work_dir" if toolbox == "easycv" else "--work-dir",
        folder,
        *([] if IS_NEWER else ["--seed", 3]),
    )


def write_first_weights(toolbox, model, file):
    """As upstream would start."""

    def run():
        torch.manual_seed(0)
        if IS_NEWER:
            importlib.import_module(f"{toolbox}.utils").register_all_modules()
        built = importlib.import_module(f"{toolbox}.{'registry' if IS_NEWER else 'models.builder'}").MODELS.build(model)
        built.init_weights()
        torch.save({"state_dict": built.state_dict()}, file)

    in_forks(run, "upstream.log")


def last_checkpoint(folder):
    return next(file for name in ("epoch_3.pth", "iter_10.pth") if (file := Path(folder, name)).exists())


def weights_in(folder):
    return torch.load(last_checkpoint(folder), weights_only=False)["state_dict"]


def largest_difference(ours, theirs):
    assert list(ours) == list(theirs) or sorted(ours) == sorted(theirs)
    assert all(each.isfinite().all() for each in ours.values())
    return max(float((ours[name].double() - theirs[name].double()).abs().max()) for name in ours if ours[name].numel())


def log_lines(folder):
    files = sorted([*Path(folder).glob("*.log.json"), *Path(folder).glob("*/vis_data/scalars.json")])
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def scores_in(folder):
    """Of each evaluation."""
    lines = (
        line
        for line in log_lines(folder)
        if line.get("mode", "val" if "step" in line and "lr" not in line else "") == "val"
    )
    others = ("mode", "epoch", "iter", "step", "lr", "time", "data_time", "memory", "env_info", "seed", "config")
    scores = [
        {key: value for key, value in line.items() if key not in others and isinstance(value, int | float)}
        for line in lines
    ]
    return [each for each in scores if each]


def assert_same_scores(ours, theirs):
    assert len(scores_in(ours)) == len(scores_in(theirs))
    for mine, other in zip(scores_in(ours), scores_in(theirs), strict=True):
        assert mine == pytest.approx(other, abs=1e-4, nan_ok=True), (mine, other)
