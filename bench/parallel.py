"""Peak memory under DDP and FSDP, and the time of a DDP step beside PyTorch's, for an MLP of 84 M parameters."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from measure import peak_megabytes

DIMS = [2048] * 21 + [10]
BATCH = 16
STEPS_IN_A_SAMPLE = 3  # The first sample of a run is its warm-up.
MEMORY_TARGETS = {2: 0.65, 4: 0.4}
FSDP = "model_wrapper_cfg.type=MMFullyShardedDataParallel"


def write_recipe(folder: Path, steps: int) -> None:
    chance = np.random.default_rng(0)
    np.save(folder / "x.npy", chance.standard_normal((1024, DIMS[0]), dtype=np.float32))
    np.save(folder / "y.npy", chance.integers(DIMS[-1], size=1024))
    recipe = {
        # Without the norms, gradients fade into denormal numbers, which are slow.
        "model": {"type": "MLP", "dims": DIMS, "norm_cfg": {"type": "BN1d"}},
        "data": {"samples_per_gpu": BATCH, "train": {"type": "ArrayDataset", "inputs": "x.npy", "labels": "y.npy"}},
        "optimizer": {"type": "AdamW", "lr": 1e-4},
        "runner": {"type": "IterBasedRunner", "max_iters": steps},
        "log_config": {"interval": STEPS_IN_A_SAMPLE},
        "device": "cpu",
        "seed": 0,
    }
    (folder / "exp.json").write_text(json.dumps(recipe))


def train_command(binary: Path, work: str, ranks: int, overrides: tuple[str, ...]) -> list[str]:
    return [str(binary), "train", "exp.json", "--work-dir", work, "--nproc", str(ranks), "--cfg-options", *overrides]


def peak_of_ranks(binary: Path, folder: Path, ranks: int, *overrides: str) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        return peak_megabytes(train_command(binary, work, ranks, overrides), folder)


def compare_memory(binary: Path, folder: Path) -> bool:
    is_met = True
    for saves in (True, False):
        print("peak MB above an idle rank,", "saving every 2 steps while training" if saves else "without saving")
        options = ["runner.max_iters=6", "checkpoint_config.interval=2" if saves else "checkpoint_config=None"]
        for ranks, target in MEMORY_TARGETS.items():
            idle = peak_of_ranks(binary, folder, ranks, *options, f"model.dims=[{DIMS[0]},2,{DIMS[-1]}]")
            ddp = peak_of_ranks(binary, folder, ranks, *options) - idle
            fsdp = peak_of_ranks(binary, folder, ranks, *options, FSDP) - idle
            print(f"  {ranks} ranks: DDP {ddp:.0f}, FSDP {fsdp:.0f}, ratio {fsdp / ddp:.2f}")
            is_met = is_met and (not saves or fsdp / ddp <= target)
    return is_met


def our_step_times(binary: Path, folder: Path, *overrides: str) -> list[float]:
    work = tempfile.mkdtemp(dir=folder)
    subprocess.check_output(train_command(binary, work, 2, ("checkpoint_config=None", *overrides)), cwd=folder)
    records = map(json.loads, next(Path(work).glob("*.log.json")).read_text().splitlines())
    return [record["time"] for record in records if "time" in record][1:]


def pytorch_rank(steps: int, is_tuned: bool) -> None:
    """Tuned, it has bucket views and the fused AdamW. Unlike ours, neither form checks that gradients are finite."""
    torch.distributed.init_process_group("gloo")
    layers: list[torch.nn.Module] = []
    for inputs, outputs in pairwise(DIMS[:-1]):
        layers += [torch.nn.Linear(inputs, outputs, bias=False), torch.nn.BatchNorm1d(outputs), torch.nn.ReLU()]
    plain = torch.nn.Sequential(*layers, torch.nn.Linear(DIMS[-2], DIMS[-1]))
    model = torch.nn.parallel.DistributedDataParallel(plain, broadcast_buffers=False, gradient_as_bucket_view=is_tuned)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=is_tuned or None)
    times = []
    for _ in range(steps):
        samples, labels = torch.randn(BATCH, DIMS[0]), torch.randint(DIMS[-1], (BATCH,))
        began = time.perf_counter()
        torch.nn.functional.cross_entropy(model(samples), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    if torch.distributed.get_rank() == 0:
        print(json.dumps(np.reshape(times, (-1, STEPS_IN_A_SAMPLE)).mean(1)[1:].tolist()))
    torch.distributed.destroy_process_group()


def pytorch_step_times(steps: int, *flags: str) -> list[float]:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    settings = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // 2)), "GLOO_SOCKET_IFNAME": "lo"}
    settings["PYTHONWARNINGS"] = "ignore::FutureWarning"  # 2.13 renames broadcast_buffers.
    command = [*torchrun, __file__, "pytorch-rank", "--steps", str(steps), *flags]
    times: list[float] = json.loads(subprocess.check_output(command, env=os.environ | settings))
    return times


def compare_time(binary: Path, folder: Path, steps: int) -> bool:
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(3):
        times["hookline DDP"] += our_step_times(binary, folder)
        times["PyTorch DDP, tuned"] += pytorch_step_times(steps, "--tuned")
        times["PyTorch DDP"] += pytorch_step_times(steps)
    times["hookline FSDP"] = our_step_times(binary, folder, FSDP)
    medians = {name: statistics.median(values) for name, values in times.items()}
    print("ms a step on 2 ranks")
    for name, median in medians.items():
        spread = f"{1000 * min(times[name]):.0f} to {1000 * max(times[name]):.0f}"
        print(f"  {name:20}{1000 * median:6.0f} ({spread}); our DDP takes {medians['hookline DDP'] / median:.2f}x")
    return medians["hookline DDP"] <= medians["PyTorch DDP"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "time", "pytorch-rank"])
    parser.add_argument("binary", type=Path, nargs="?", default=Path("build/bin/hookline"))
    parser.add_argument("--steps", type=int, default=12, help=f"a multiple of {STEPS_IN_A_SAMPLE}")
    parser.add_argument("--tuned", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.what == "pytorch-rank":
        pytorch_rank(options.steps, options.tuned)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        binary, folder = options.binary.resolve(), Path(scratch)
        write_recipe(folder, options.steps)
        is_met = (
            compare_memory(binary, folder) if options.what == "memory" else compare_time(binary, folder, options.steps)
        )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
