"""Several ranks, and `torch.distributed` for the code that runs on them."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch.distributed as dist
import torch.utils.checkpoint
from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed import distributed_c10d as c10d

from hookline import _C
from hookline.errors import ConfigError


def launch(nproc: int) -> None:
    """Runs this script again as so many ranks on this machine, and exits with their status. In a rank it returns.

    Call it before the script builds anything. It does what `--nproc` does for the command.
    """
    if nproc == 1 or _C.is_launched_rank():
        return
    if not hasattr(sys.modules["__main__"], "__file__") or "ipykernel" in sys.modules:
        raise ConfigError("launch runs a script again, and this is none; move the training into one")
    sys.exit(_C.launch_ranks(nproc, [sys.executable, *sys.orig_argv[1:]]))


@contextmanager
def as_default_group(group: dist.ProcessGroup, store: Store, backend: str) -> Iterator[None]:
    """Lends torch.distributed the engine's group, so that a rank's failure also ends the waits in Python code.

    `init_process_group` cannot adopt a group, so this fills its tables. A default group of the user's stays.
    """
    if dist.is_initialized():
        yield
        return
    world, name = c10d._world, "hookline"
    group._set_group_name(name)  # type: ignore[arg-type]
    c10d._register_process_group(name, group)  # type: ignore[arg-type,attr-defined]
    world.pg_map[group] = (dist.Backend(backend), PrefixStore("python", store))
    world.pg_names[group] = name  # type: ignore[assignment]
    world.pg_backend_config[group] = f"cpu:gloo,cuda:{backend}"
    world.pg_group_ranks[group] = {rank: rank for rank in range(group.size())}
    world.pg_to_tag[group] = f"ptd:{name}"
    world.tags_to_pg.update({"": [group], f"ptd:{name}": [group]})
    c10d._update_default_pg(group)
    try:
        yield
    finally:
        if dist.is_initialized():
            del world.pg_names[group]  # The engine shuts it down.
            dist.destroy_process_group()


def _checkpoint_without_reentry(function: Any, preserve_rng_state: bool, *arguments: Any) -> Any:
    return torch.utils.checkpoint.checkpoint(
        function, *arguments, use_reentrant=False, preserve_rng_state=preserve_rng_state
    )


def without_nested_backward() -> Any:
    """Reentrant checkpointing starts a backward pass inside another, which DDP and FSDP cannot follow. The other kind
    gives the same gradients."""
    return mock.patch.object(torch.utils.checkpoint.CheckpointFunction, "apply", _checkpoint_without_reentry)


@contextmanager
def launcher_for(wanted: str) -> Iterator[str]:
    """A script that has started its ranks by itself, and has a default group, gets a job of the same ranks."""
    if (
        wanted != "auto"
        or "TORCHELASTIC_RUN_ID" in os.environ
        or not dist.is_initialized()
        or dist.get_world_size() == 1
    ):
        yield wanted
        return
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        own = (socket.gethostname(), probe.getsockname()[1])
    places = [own] * dist.get_world_size()
    dist.all_gather_object(places, own)
    local = [rank for rank, (host, _) in enumerate(places) if host == own[0]]
    variables = {
        "RANK": dist.get_rank(),
        "WORLD_SIZE": len(places),
        "LOCAL_RANK": local.index(dist.get_rank()),
        "LOCAL_WORLD_SIZE": len(local),
        "MASTER_ADDR": "127.0.0.1" if len(local) == len(places) else os.environ.get("MASTER_ADDR", places[0][0]),
        "MASTER_PORT": places[0][1],
    }
    with mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()}):
        yield "pytorch"
