"""Trains with the TensorBoard and MLflow loggers, and reads the results back through those programs.

    dashboards.py build/bin/hookline

The MLflow server is a real one, on loopback.
"""

import json
import math
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

import mlflow
from mlflow.utils.validation import path_not_unique, validate_param_and_metric_name
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

DATA = Path(__file__).resolve().parent / "parity/data"
EXPERIMENT = 'a & b "c"'
WATCHED = {
    "train/loss",
    "learning_rate",
    "train/grad_norm",
    "train/loss_scale",
    "train/skipped_updates",
    "train/throughput",
}


def train(binary, folder, port, *flags, params=None, variables=()):
    data = {"type": "ArrayDataset", "inputs": str(DATA / "x.npy"), "labels": str(DATA / "y.npy")}
    tracking = {"tracking_uri": f"http://127.0.0.1:{port}", "exp_name": EXPERIMENT, "params": params or {"lr": 0.1}}
    loggers = [{"type": "TextLoggerHook"}, {"type": "TensorboardLoggerHook"}, {"type": "MlflowLoggerHook", **tracking}]
    recipe = {
        "model": {"type": "MLP", "dims": [6, 8, 3]},
        "data": {"samples_per_gpu": 8, "train": data, "val": data},
        "optimizer": {"type": "SGD", "lr": 0.1},
        "fp16": {"loss_scale": {"init_scale": 2**20}},
        "log_config": {"interval": 5, "hooks": loggers},
        "checkpoint_config": {"interval": 1},
        "total_epochs": 3,
        "seed": 0,
    }
    folder.with_suffix(".json").write_text(json.dumps(recipe))
    command = [binary, "train", folder.with_suffix(".json"), "--work-dir", folder, *flags]
    settings = os.environ | dict(variables)
    return subprocess.run(command, env=settings, check=True, capture_output=True, text=True, timeout=100).stderr


@contextmanager
def mlflow_server(folder, port):
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    settings = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    store = f"--backend-store-uri=sqlite:///{folder}/mlflow.db"
    server = subprocess.Popen([*command, store], cwd=folder, env=settings, start_new_session=True)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield mlflow.MlflowClient(f"http://127.0.0.1:{port}")
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def logged_losses(folder):
    records = map(json.loads, min(folder.glob("*.log.json")).read_text().splitlines())
    return [record["loss"] for record in records if record.get("mode") == "train"][:6]


def check_tensorboard(folder):
    events = EventAccumulator(str(folder / "tf_logs")).Reload()
    assert WATCHED | {"val/accuracy_top-1"} <= set(events.Tags()["scalars"]), events.Tags()
    # The resumed run has replaced the steps that it repeated.
    assert [point.step for point in events.Scalars("train/loss")] == [5, 10, 15, 20, 25, 30]
    assert [point.step for point in events.Scalars("val/accuracy_top-1")] == [10, 20, 30]
    for point, loss in zip(events.Scalars("train/loss"), logged_losses(folder), strict=True):
        assert math.isclose(point.value, loss, rel_tol=1e-6)
    halvings = 20 - math.log2(events.Scalars("train/loss_scale")[-1].value)
    assert sum(point.value for point in events.Scalars("train/skipped_updates")) == halvings > 0


def check_mlflow(client, folder):
    (run,) = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    assert run.info.status == "FINISHED" and run.data.params == {"lr": "0.1"}
    assert WATCHED | {"val/accuracy_top-1"} <= run.data.metrics.keys(), run.data.metrics
    history = {point.step: point.value for point in client.get_metric_history(run.info.run_id, "train/loss")}
    assert history == dict(zip(range(5, 35, 5), logged_losses(folder), strict=True)), history


def check_keys(binary, client, folder, port):
    """Any names arrive apart, and those that MLflow's own client takes arrive unchanged."""
    draw = random.Random(0)
    names = {"".join(draw.choices("ab.../// :_-@\n学é٣Ⅳ²ि😀", k=draw.randrange(7))) for _ in range(400)}
    names |= {"学" * 250, "学" * 251, "a" * 249 + "/b", "a" * 248 + "/.b", "locked"}
    # Over the size of a request, too.
    params = {name: f"{number}".ljust(6000 if number < 100 else 0, "学") for number, name in enumerate(sorted(names))}
    run_id = client.create_run("0", run_name="mine").info.run_id
    client.log_param(run_id, "locked", "earlier")
    warnings = train(binary, folder, port, params=params, variables={"MLFLOW_RUN_ID": run_id})
    assert warnings.count("refused") == 1 and '"locked"' in warnings, warnings
    run = client.get_run(run_id)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "mine") and run.data.metrics.keys() >= WATCHED
    params["locked"] = "earlier"
    assert sorted(run.data.params.values()) == sorted(params.values())
    for name in names:
        if validate_param_and_metric_name(name) and not path_not_unique(name) and len(name) <= 250:
            assert run.data.params[name] == params[name], name


def main(binary):
    with tempfile.TemporaryDirectory() as scratch:
        with socket.socket() as mute:
            mute.bind(("127.0.0.1", 0))
            port = mute.getsockname()[1]
            assert "MLflow cannot be used" in train(binary, Path(scratch, "refused"), port)
            mute.listen()
            assert "MLflow has not taken" in train(binary, Path(scratch, "unanswered"), port)
        with mlflow_server(scratch, port) as client:
            folder = Path(scratch, "run")
            assert train(binary, folder, port) == ""
            assert train(binary, folder, port, "--resume-from", folder / "epoch_3.pth") == ""
            check_mlflow(client, folder)
            check_keys(binary, client, Path(scratch, "keys"), port)
        train(binary, folder, port, "--resume-from", folder / "epoch_1.pth")
        check_tensorboard(folder)
    print("TensorBoard and MLflow show the run")


if __name__ == "__main__":
    main(sys.argv[1])
