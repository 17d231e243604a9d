"""Times the steps of the toolboxes' own recipes under hookline and under their training scripts, and their peak memory.

    with_peer mmengine bench/hosted_steps.py

Both sides read the same generated images without workers, take turns, and are timed by the arrival of their log lines.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from comparison import OURS, Comparison
from generated_data import IS_NEWER, Json, write_data
from hosted_recipes import SIDES, shortened
from measure import watch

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
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def compare(name: str, scratch: Path, iters: int, rounds: int) -> list[Comparison]:
    toolbox, *files = RECIPES[name]
    spec = importlib.util.find_spec(toolbox)
    assert spec and spec.origin
    home = Path(spec.origin).parent / ".mim"
    config: Json = json.loads(json.dumps(_C.Config.load(home / f"configs/{files[IS_NEWER]}.py").values()))
    config = shortened(config, toolbox, scratch / "data", iters) | {"hosted": True, "custom_hooks": []}
    if IS_NEWER:
        config |= dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator"))
        config["train_dataloader"]["persistent_workers"] = False  # MMPreTrain would default to true.
    recipe = scratch / "recipe.py"
    recipe.write_text("".join(f"{key} = {value!r}\n" for key, value in with_tuples(config).items()))

    words = [str(recipe), *([] if IS_NEWER else ["--no-validate"])]
    script = [sys.executable, "-c", WITH_OPERATORS, hookline.__path__[0], str(home / "tools/train.py"), *words]
    sides = {
        OURS: ([sys.executable, "-m", "hookline", "train", *words], {}),
        "upstream": (script, {}),
        "upstream, freed memory kept": (script, KEEP_FREED_MEMORY),
    }
    steps: dict[str, list[float]] = {side: [] for side in sides}
    peaks: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side, (command, variables) in sides.items():
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                run = watch(command, Path(folder), os.environ | variables | {"PYTHONUNBUFFERED": "1"})
            steps[side].append(1000 * median(run.gaps()[1:]))
            peaks[side].append(run.peak_megabytes)
    targets = dict.fromkeys(list(sides)[1:], 1.0)
    return [
        Comparison(f"{name}, ms a step", steps, targets, is_paired=True),
        Comparison(f"{name}, peak MB", peaks, targets),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--iters", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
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
