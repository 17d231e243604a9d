"""Asks `hookline check` about every parameter of upstream's types that are built in, and writes docs/options/.

PYTHONPATH=build/python:bench HOOKLINE_COMMAND=build/bin/hookline with_peer mmengine tests/upstream/options_table.py
"""

import copy
import enum
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import runs
from least_recipes import least_options, least_recipe
from signatures import REQUIRED, signatures_of
from small_recipes import IS_NEWER

TOOLBOXES = ("mmpretrain", "mmseg") if IS_NEWER else ("mmcls", "mmseg", "easycv")
TITLES = {
    "mmpretrain": "MMPreTrain 1.2 and mmengine 0.10",
    "mmseg": "MMSegmentation 1.2" if IS_NEWER else "MMSegmentation 0.30",
    "mmcls": "MMClassification 0.25 and mmcv 1.7",
    "easycv": "EasyCV 0.11",
}
INTRODUCTION = """Every parameter of upstream's types that are built in, and every key that its script and its loaders
read. `tests/upstream/options_table.py` writes this page. [Porting](../porting.md#options) says how to read it."""
# No option takes both, so one that complains of neither is not read.
NONSENSE = ["other", [[{"other": []}]]]
# Recipes use these names for variables too, so `check` says nothing of them.
AT_THE_TOP = {
    **dict.fromkeys(
        ["test_cfg", "test_dataloader", "test_evaluator", "default_scope", "total_iters"], ("implemented", "")
    ),
    "experiment_name": ("no effect", "a run is named by its work folder"),
    "img_scale": ("no effect", "upstream only counts a detector's operations with it"),
    "ipu_replicas": ("no effect", "it is for IPUs"),
    "train_cfg": ("no effect", "the built-in heads read none, here or upstream"),
}
# Their LoadAnnotations is for detectors, and ours is MMSegmentation's.
NAMESAKES = {("mmpretrain", "LoadAnnotations"), ("easycv", "LoadAnnotations")}


def page_of(toolbox):
    return Path(__file__).parents[2] / f"docs/options/{toolbox}{'_0' if toolbox == 'mmseg' and not IS_NEWER else ''}.md"


def findings_in(recipes):
    """For each, a set of (kind, key, message)."""
    with tempfile.TemporaryDirectory() as scratch:
        names = [f"{index}.json" for index in range(len(recipes))]
        for name, recipe in zip(names, recipes, strict=True):
            Path(scratch, name).write_text(json.dumps(recipe))
        command = [Path(os.environ["HOOKLINE_COMMAND"]).resolve(), "check", "--json", *names]
        lines = subprocess.run(command, cwd=scratch, capture_output=True, text=True).stdout.splitlines()
    assert len(lines) == len(recipes), recipes[len(lines)]
    return [
        {(kind, each["key"], each["message"]) for kind in ("unsupported", "ignored") for each in report[kind]}
        for report in map(json.loads, lines)
    ]


def recipe_with(toolbox, signature, **options):
    recipe = owner = least_recipe(toolbox, signature)
    for step in filter(None, signature.place.split(".")):
        owner = owner[-1] if step.isdigit() else owner.setdefault(step, {})
    if signature.fixed and signature.kind not in ("model", "optimizer wrapper"):
        owner.clear()
    owner.update(copy.deepcopy(signature.fixed | least_options(toolbox, signature) | options))
    return recipe


def as_json(default):
    """In a list, which is empty if a config cannot spell it."""
    try:
        return [json.loads(json.dumps(default.value if isinstance(default, enum.Enum) else default))]
    except TypeError:
        return []


def others_than(value):
    if isinstance(value, bool):
        return [not value]
    return [value + 1, value * 2 or 0.5, value / 2 or 0.25] if isinstance(value, int | float) else []


def reason_in(message):
    message = re.sub(r" \(got .*", "", message)
    return re.sub(r"^(has no effect|is not supported)[;,]? ?", "", message)


def verdict_on(signature, name, found, usual, others, nonsense):
    """From what each of these values adds to what is `found` without it."""

    def messages(findings, kind):
        return sorted(message for each, _, message in findings if each == kind)

    if any("unknown option" in message and key.endswith(name) for _, key, message in nonsense[0]):
        return "fault", "it is unknown"
    if refusals := [message for findings in usual for message in messages(findings, "unsupported")]:
        return "fault", f"its default is refused: {refusals[0]}"
    if not any(nonsense):
        for _, key, message in sorted(found):
            if key in (signature.place, f"{signature.place}.{name}"):
                return "no effect", reason_in(message)
        return (AT_THE_TOP if signature.kind == "script" else {}).get(name, ("fault", "it is accepted in silence"))
    if set() in others:
        return "implemented", ""
    for findings in (*others, *nonsense):
        if (warnings := messages(findings, "ignored")) and not messages(findings, "unsupported"):
            return "no effect", reason_in(warnings[0])
    for findings in (*others, *nonsense):
        for message in messages(findings, "unsupported"):
            if (len(others) == 1 and findings is others[0]) or re.search("not supported|remove it", message):
                return "refused", reason_in(message)
    return "implemented", ""


def survey(toolbox):
    """Pairs of a signature that is built in, and the verdict on each of its parameters."""
    signatures = signatures_of(toolbox)
    known, recipes = [], []
    for signature, found in zip(
        signatures, findings_in([recipe_with(toolbox, each) for each in signatures]), strict=True
    ):
        name = next(iter(signature.fixed.values()), "").removeprefix("torchvision/")
        is_unknown = any(re.search(f'["/]{name}"', message) for _, _, message in found)
        if (name and is_unknown) or (toolbox, name) in NAMESAKES:
            continue
        given, counts = least_options(toolbox, signature), {}
        for parameter, default in signature.parameters.items():
            usual = [] if parameter in (*given, "head") or default is REQUIRED else as_json(default)
            others = others_than(given.get(parameter, default))
            counts[parameter] = len(usual), len(others)
            recipes += [recipe_with(toolbox, signature, **{parameter: value}) for value in usual + others + NONSENSE]
        known.append((signature, found, counts))
    results = iter(findings_in(recipes))
    for signature, found, counts in known:
        verdicts = {}
        for parameter, sizes in counts.items():
            groups = [[next(results) - found for _ in range(size)] for size in (*sizes, len(NONSENSE))]
            verdicts[parameter] = verdict_on(signature, parameter, found, *groups)
        if errors := sorted(each for each in found if each[0] == "unsupported"):
            verdicts = {"type": ("fault", f"it is refused as it stands: {errors[0][1:]}")}
        yield signature, verdicts


def table_of(toolbox):
    """The page, and what keeps it from being whole."""
    runs.import_toolbox(toolbox)
    rows, faults = defaultdict(lambda: defaultdict(list)), []
    for signature, verdicts in survey(toolbox):
        groups = defaultdict(list)
        for parameter, verdict in verdicts.items():
            groups[verdict].append(f"`{parameter}`")
            faults += [f"{signature.kind} {signature.name}: {parameter}: {verdict[1]}"] * (verdict[0] == "fault")
        cells = tuple(
            "<br>".join(
                ", ".join(sorted(names)) + (f": {reason}" if reason else "").replace("|", "\\|")
                for (each, reason), names in sorted(groups.items())
                if each == column
            )
            for column in ("implemented", "no effect", "refused")
        )
        rows[signature.kind][cells].append(signature.name)
    lines = [f"# The options of {TITLES[toolbox]}", "", INTRODUCTION]
    for kind, of_kind in rows.items():
        lines += ["", f"| {kind} | implemented | no effect | refused |", "|---|---|---|---|"]
        lines += [f"| {' | '.join([', '.join(names), *cells])} |" for cells, names in of_kind.items()]
    return "\n".join(lines) + "\n", faults


def fresh_table_of(toolbox):
    """From a new process, since mmcv 1.x's toolboxes and these tests add their types to the same registries."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(table_of, toolbox).result()


if __name__ == "__main__":
    for toolbox in TOOLBOXES:
        page, faults = fresh_table_of(toolbox)
        page_of(toolbox).write_text(page)
        print(*(f"{toolbox}: {fault}" for fault in faults), sep="\n", file=sys.stderr)
