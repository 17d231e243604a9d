"""Times the steps of the toolboxes' own recipes under hookline and under their training scripts, and their peak memory.

    with_peer mmengine bench/hosted_steps.py

Both sides read the same generated images without workers, take turns step by step, and are timed by the arrival of
their log lines.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
from pathlib import Path

from comparison import OURS, Comparison
from generated_data import IS_NEWER, TRAIN_IMAGES, Json, write_data
from hosted_recipes import SIDES, shortened
from measure import watch_in_turns
from trainers import KEEP_FREED_MEMORY

import hookline
from hookline import _C
from hookline._upstream.tuples import with_tuples

# The toolbox, and its config for mmcv 1.x and for mmengine.
RECIPES = {
    "FCN": ("mmseg", "fcn/fcn_r18-d8_512x1024_80k_cityscapes", "fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024"),
    "RetinaNet": ("mmdet", *["retinanet/retinanet_r18_fpn_1x_coco"] * 2),
    "ConvNeXt": ("mmpretrain" if IS_NEWER else "mmcls", *["convnext/convnext-tiny_32xb128_in1k"] * 2),
}
# The script gets the supplied operators, and does not load the engine for them.
WITH_OPERATORS = """import runpy, sys, types
sys.modules["hookline"] = types.ModuleType("hookline")
sys.modules["hookline"].__path__ = [sys.argv.pop(1)]
from hookline._upstream.compat import prepare_imports
prepare_imports()
runpy.run_path(sys.argv.pop(1), run_name="__main__")"""


def compare(name: str, scratch: Path, iters: int, rounds: int) -> list[Comparison]:
    toolbox, *files = RECIPES[name]
    spec = importlib.util.find_spec(toolbox)
    assert spec and spec.origin
    home = Path(spec.origin).parent / ".mim"
    config: Json = json.loads(json.dumps(_C.Config.load(home / f"configs/{files[IS_NEWER]}.py").values()))
    # Some of these could be built in. The rest is chosen as for any detector.
    hosted = {"model": True, "train_dataloader": True}
    config = shortened(config, toolbox, scratch / "data", iters) | {"hosted": hosted, "custom_hooks": []}
    if IS_NEWER:
        config |= dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator"))
        config["train_dataloader"]["persistent_workers"] = False  # MMPreTrain would default to true.
    elif toolbox != "mmdet":  # These two have that default too, and MMSegmentation's script needs a checkpoint_config.
        config["data"]["persistent_workers"] = False
        config["checkpoint_config"] = {"by_epoch": False, "interval": iters + 1, "save_last": False}
    config.pop("total_epochs", None)  # MMDetection's script would compare it with the runner's.
    recipe = scratch / "recipe.py"
    config = with_tuples(config) | ({} if IS_NEWER else {"workflow": [("train", 1)]})
    recipe.write_text("".join(f"{key} = {value!r}\n" for key, value in config.items()))

    words = [str(recipe), *([] if IS_NEWER else ["--no-validate"])]
    script = [sys.executable, "-c", WITH_OPERATORS, hookline.__path__[0], str(home / "tools/train.py"), *words]
    ours = [sys.executable, "-m", "hookline", "train", *words]
    sides = {
        OURS: (ours, {}),
        "ours, upstream's optimizer": ([*ours, "--cfg-options", "hosted.optimizer=True"], {}),
        "ours, with our kernels": ([*ours, "--cfg-options", "cpu_kernels=hookline", "channels_last=True"], {}),
        "upstream": (script, {}),
        "upstream, freed memory kept": (script, KEEP_FREED_MEMORY),
    }
    steps: dict[str, list[float]] = {side: [] for side in sides}
    peaks: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(rounds):
        commands = [
            (command, Path(tempfile.mkdtemp(dir=scratch)), os.environ | variables | {"PYTHONUNBUFFERED": "1"})
            for command, variables in sides.values()
        ]
        for side, run in zip(sides, watch_in_turns(commands), strict=True):
            # Upstream sleeps for two seconds before an epoch, and its batches have two images.
            steps[side] += [
                1000 * gap for done, gap in enumerate(run.gaps(), 1) if done > 1 and 2 * done % TRAIN_IMAGES
            ]
            peaks[side].append(run.peak_megabytes)
    targets = dict.fromkeys([side for side in sides if side.startswith("upstream")], 1.0)
    return [
        Comparison(f"{name}, ms a step", steps, targets, is_paired=True),
        Comparison(f"{name}, peak MB", peaks, targets),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--iters", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    faults: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch, "data"), SIDES)
        for name in options.names:
            for comparison in compare(name, Path(scratch), options.iters, options.rounds):
                print(comparison, flush=True)
                faults += comparison.faults()
    print(*faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
