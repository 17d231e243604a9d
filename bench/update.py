"""Times unscale + clip + AdamW on ViT-B's parameters, ours and PyTorch's in turn.

As a script it takes the path of bench_update, and measures on a GPU.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import torch
from comparison import OURS, Comparison
from trainers import Bench, keep_freed_memory

TARGETS = {"PyTorch, default": 4.0, "PyTorch, fused=True": 1.25}
FLOOR = "only touching the memory"
WARM_UP_ROUNDS = 3


def vit_b_sizes() -> list[int]:
    """ViT-B/16 at 224 pixels with 1,000 classes: 152 tensors, 86.6 M parameters."""
    width = 768
    linears = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    block = [size for inputs, outputs in linears for size in (inputs * outputs, outputs)] + 4 * [width]
    return [width, 197 * width, 3 * 16 * 16 * width, width, *(12 * block), width, width, 1000 * width, 1000]


def pytorch_timer(device: str, fused: bool | None) -> Callable[[], float]:
    parameters = [torch.nn.Parameter(torch.randn(size, device=device)) for size in vit_b_sizes()]
    gradients = [torch.empty_like(parameter) for parameter in parameters]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    optimizer = torch.optim.AdamW(parameters, lr=1e-3, weight_decay=0.05, fused=fused)
    scaler = torch.amp.GradScaler(device, init_scale=1024)
    scaler.scale(torch.ones((), device=device))
    wait_for_device = torch.get_device_module(device).synchronize

    def time_one() -> float:
        for gradient in gradients:
            gradient.fill_(100)
        wait_for_device()
        start = time.perf_counter()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        scaler.step(optimizer)
        scaler.update()
        wait_for_device()
        return 1000 * (time.perf_counter() - start)

    return time_one


def measure(binary: str, device: str, rounds: int) -> dict[str, list[float]]:
    timers = dict(zip(TARGETS, (pytorch_timer(device, None), pytorch_timer(device, True)), strict=True))
    times: dict[str, list[float]] = {name: [] for name in (OURS, FLOOR, *timers)}
    command = [binary, device, *map(str, vit_b_sizes())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as ours:
        assert ours.stdin and ours.stdout
        # Idle OpenMP threads spin for a while, and would take cores from the other process.
        pause = 0.3 if device == "cpu" else 0
        for _ in range(WARM_UP_ROUNDS + rounds):
            ours.stdin.write("\n")
            update, floor = map(float, ours.stdout.readline().split())
            times[OURS].append(update)
            times[FLOOR].append(floor)
            time.sleep(pause)
            for name, timer in timers.items():
                times[name].append(timer())
            time.sleep(pause)
    return {name: values[WARM_UP_ROUNDS:] for name, values in times.items() if any(values)}


def compared(binary: str, device: str, rounds: int) -> Comparison:
    """The targets are for a CPU."""
    targets = {**TARGETS, FLOOR: 1 / 1.2} if device == "cpu" else {}
    return Comparison("Unscale, clip and AdamW on ViT-B, ms", measure(binary, device, rounds), targets)


def compare(bench: Bench) -> Iterator[Comparison]:
    keep_freed_memory()
    yield compared(str(bench.programs / "bench_update"), "cpu", 5 * bench.rounds)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(compared(sys.argv[1], "cuda", rounds=100))
