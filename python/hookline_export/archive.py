"""The file: PyTorch's own archive with two programs, and what hookline needs to know of the module beside them."""

from __future__ import annotations

import inspect
import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.pt2_archive._package import package_pt2

from .state import tensors_of

FORMAT = 2
LISTS = (nn.Sequential, nn.ModuleList)
Json = dict[str, Any]


def kind_of(module: nn.Module) -> Json:
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        options = {"affine": module.affine, "tracks": module.track_running_stats, "momentum": module.momentum or 0}
        return {"kind": "batch_norm", "synchronized": isinstance(module, nn.SyncBatchNorm), **options}
    if isinstance(module, (nn.LayerNorm, nn.GroupNorm, nn.modules.instancenorm._InstanceNorm)):
        return {"kind": "norm"}
    if isinstance(module, nn.Conv2d):
        return {"kind": "depthwise_conv2d" if module.groups == module.in_channels else "conv2d"}
    return {"kind": "other"}


def size_of(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def find_blocks(module: nn.Module, prefix: str, total: int) -> list[str]:
    """The units for FSDP: the members of lists, or where one is over a quarter of the model, the members of its own."""
    blocks = []
    for name, child in module.named_children():
        inner = find_blocks(child, f"{prefix}{name}.", total)
        size = size_of(child)
        is_unit = isinstance(module, LISTS) and not isinstance(child, LISTS) and size > total / 1000
        splits = size > total / 4 and len(inner) > 1
        blocks += [prefix + name] if is_unit and not splits else inner
    return blocks


def layer_depths(module: Any) -> Json | None:
    """MMPreTrain's, for layer-wise learning rate decay. Only a backbone's method takes a prefix."""
    try:
        depth_of = module.get_layer_depth
        is_whole = len(inspect.signature(depth_of).parameters) == 1
        depths = {
            name: depth_of(name) if is_whole else depth_of(f"backbone.{name}", "backbone.")
            for name, _ in module.named_parameters()
        }
    except (AttributeError, NotImplementedError):
        return None
    return {"count": max(count for _, count in depths.values()), "layers": {name: depths[name][0] for name in depths}}


def describe(module: nn.Module) -> Json:
    first_names: dict[int, str] = {}

    def entry(name: str, thing: object) -> Json:
        first = first_names.setdefault(id(thing), name)
        return {"name": name} if first == name else {"name": name, "same_as": first}

    saved = module.state_dict().keys()
    tensors = tensors_of(module)
    return {
        "modules": [
            entry(name, part) | kind_of(part) for name, part in module.named_modules(remove_duplicate=False) if name
        ],
        "tensors": [
            entry(name, tensor) | ({"trained": tensor.requires_grad} if isinstance(tensor, nn.Parameter) else {})
            for name, tensor in tensors.items()
            if name in saved
        ],
        "unsaved_buffers": [name for name in tensors if name not in saved],
        "blocks": find_blocks(module, "", size_of(module)),
        "layer_depths": layer_depths(module),
        "no_weight_decay": sorted(getattr(module, "no_weight_decay", list)()),
    }


def placeholder_for(weight: Tensor) -> Tensor:
    return nn.Parameter(torch.zeros(1)) if isinstance(weight, nn.Parameter) else torch.zeros(1)


def write(file: Path, programs: dict[str, ExportedProgram], description: Json) -> None:
    """PyTorch would write each program's weights. Only `train` keeps them, and the copy points the others at those."""
    for name, program in programs.items():
        program.example_inputs = None  # They would be pickled, and may be the user's data.
        if name != "train":
            program._state_dict = {key: placeholder_for(value) for key, value in program.state_dict.items()}
    # An older hookline reads a file that has no variants, and must refuse one that has.
    description = {"format": FORMAT if len(programs) > 2 else 1, **description}
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        packed, linked = Path(scratch, "export.pt2"), Path(scratch, "linked.pt2")
        package_pt2(packed, exported_programs=programs, extra_files={"hookline.json": json.dumps(description)})
        with zipfile.ZipFile(packed) as source, zipfile.ZipFile(linked, "w") as target:
            folder = "export/data/weights/"
            listing = source.read(folder + "train_weights_config.json")
            kept = {folder + weight["path_name"] for weight in json.loads(listing)["config"].values()}
            for name in source.namelist():
                if name.endswith("_weights_config.json"):
                    target.writestr(name, listing)
                elif name in kept or not name.startswith(folder + "weight_"):
                    with source.open(name) as reader, target.open(name, "w", force_zip64=True) as writer:
                        shutil.copyfileobj(reader, writer, 1 << 24)
        linked.replace(file)
