"""A rank that dies while its shard of a checkpoint is on the way."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

RECIPE = {
    "model": {"type": "MLP", "dims": [4, 6001, 6001, 2]},
    "data": {"samples_per_gpu": 2, "train": {"type": "ArrayDataset", "inputs": "x.npy", "labels": "y.npy"}},
    "optimizer": {"type": "SGD", "lr": 1e-4, "momentum": 0.9},
    "runner": {"type": "IterBasedRunner", "max_iters": 1000},
    "checkpoint_config": {"interval": 2, "max_keep_ckpts": 1},
    "model_wrapper_cfg": {"type": "MMFullyShardedDataParallel"},
    "device": "cpu",
}


def most_unsent_bytes():
    """Training goes through shared memory, so only a checkpoint fills a socket."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return max((int(fields[4].split(":")[0], 16) for fields in sockets), default=0)


def test_the_job_ends_though_a_tensor_has_arrived_in_part():
    np.save("x.npy", np.ones((8, 4), "float32"))
    np.save("y.npy", np.arange(8) % 2)
    Path("exp.json").write_text(json.dumps(RECIPE))
    command = [os.environ["HOOKLINE_COMMAND"], "train", "exp.json", "--nproc", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            next(line for line in job.stdout if "Saving" in line)
            ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
            deadline = time.monotonic() + 5
            while most_unsent_bytes() < 200_000 and time.monotonic() < deadline:
                pass
            os.kill(int(ranks[1]), signal.SIGKILL)
            assert "rank 1" in job.communicate(timeout=120)[0]
            assert job.returncode == 1
        finally:
            job.kill()
