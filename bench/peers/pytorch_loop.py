"""A plain, tuned loop: finished samples in memory, a fused optimizer, bucket views, and no checks or hooks."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import torch
from plain_parts import ArrayDataset, build_model


def shard_by_layer(model: torch.nn.Module, ranks: int) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (ranks,))
    for layer in [*(module for module in model.modules() if isinstance(module, torch.nn.Linear)), model]:
        fully_shard(layer, mesh=mesh)


def train(recipe: dict[str, Any], amp: bool, layout: torch.memory_format, compiles: bool) -> None:
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    model = build_model(recipe, layout)
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
    if "model_wrapper_cfg" in recipe:
        shard_by_layer(model, ranks)
    elif ranks > 1:
        model = torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)
    if compiles:
        model.compile()
    options = recipe["optim_wrapper"]["optimizer"]
    optimizer = getattr(torch.optim, options.pop("type"))(model.parameters(), fused=True, **options)
    scaler = torch.amp.GradScaler("cpu", enabled=amp)
    data = ArrayDataset("x.npy", "y.npy")
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[rank::ranks]
    inputs = data.inputs[order].contiguous(memory_format=layout if data.inputs.dim() == 4 else torch.contiguous_format)
    size, interval = recipe["train_dataloader"]["batch_size"], recipe["default_hooks"]["logger"]["interval"]
    batches = list(zip(inputs.split(size), data.labels[order].split(size), strict=True))
    total = torch.zeros(())
    for step, (samples, labels) in enumerate(batches[: recipe["train_cfg"]["max_iters"]], 1):
        with torch.autocast("cpu", torch.float16, enabled=amp):
            loss = torch.nn.functional.cross_entropy(model(samples), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        total += loss.detach()
        if step % interval == 0:
            if ranks > 1:
                torch.distributed.all_reduce(total)
            if rank == 0:
                print(f"loss: {total.item() / interval / ranks}", flush=True)
            total.zero_()
    if ranks > 1:
        torch.distributed.barrier()
        os._exit(0)  # Destroying the group can deadlock: it holds the GIL while it waits for a thread that wants it.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", action="store_true")
    flags = parser.parse_args()
    layout = torch.channels_last if flags.channels_last else torch.contiguous_format
    train(json.loads(flags.recipe.read_text()), flags.amp, layout, flags.compile)
