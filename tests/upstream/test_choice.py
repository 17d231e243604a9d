"""Which components are hosted, what `check` says of them, and that both kinds mix."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
import runs
from generated_data import dicts_in
from runs import hookline, largest_difference, scores_in, weights_in
from small_recipes import IS_NEWER, SHIPPED, small_recipe, write_recipe

import hookline as package

TOOLBOX = SHIPPED["convnext"][0]


@pytest.fixture(autouse=True)
def imported():
    runs.import_toolbox(TOOLBOX)


def check(config, status=0):
    return json.loads(hookline("check", "--json", write_recipe(config, "recipe.py"), status=status).splitlines()[-1])


def hosted_in(report):
    return {each["key"] for each in report["components"] if each["source"] != "built in"}


def plain_recipe(data):
    """All of it is built in, and nothing in it is random but the first weights."""
    config = small_recipe("project", data, reseeds=False)
    for key in "custom_imports", "custom_hooks":
        del config[key]
    config["model"]["head"] = {"type": "LinearClsHead", "in_channels": 64, "num_classes": 2, "topk": (1,)}
    resize = {"type": "Resize", "scale" if IS_NEWER else "size": (64, 64)}
    for dataset in [each for each in dicts_in(config) if each.get("type") == "MyImages"]:
        rest = [
            step
            for step in dataset["pipeline"]
            if step["type"] in ("Normalize", "ImageToTensor", "ToTensor", "Collect", "PackInputs")
        ]
        dataset.update(type="CustomDataset", pipeline=[{"type": "LoadImageFromFile"}, resize, *rest])
    if IS_NEWER:
        config["val_evaluator"] = config["test_evaluator"] = config["val_evaluator"][0]
    else:
        config["data"]["train_dataloader"] = {"shuffle": False}
    (config["optim_wrapper"] if IS_NEWER else config)["optimizer"]["lr"] = 1e-4
    return config


def test_what_is_built_in_is_used(data):
    config = plain_recipe(data)
    assert hosted_in(check(config)) == set()
    config["model"]["backbone"] = {"type": "ConvNeXt", "arch": "tiny"}
    report = check(config)
    assert hosted_in(report) == {"model"}
    assert report["components"][0] == {
        "key": "model",
        "type": "ImageClassifier",
        "source": TOOLBOX,
        "reasons": ['model.backbone.type: unknown backbone "ConvNeXt"'],
    }
    assert "needs Python: model.backbone.type" in hookline("check", "recipe.py")
    assert "ConvNeXt" in check(config | {"hosted": {"model": False}}, status=2)["unsupported"][0]["message"]


def test_every_mix_of_built_in_and_hosted_gives_one_result(data):
    config = plain_recipe(data)
    hookline("train", write_recipe(config, "recipe.py"), "--work-dir", "first", "--seed", 3)
    config["load_from"] = "first/epoch_1.pth"
    runs.train_upstream(TOOLBOX, write_recipe(config, "recipe.py"), "theirs")
    for number, choice in enumerate(itertools.product([False, True], repeat=2 + IS_NEWER)):
        hosted = dict(zip(["model", "val_dataloader", "val_evaluator"], choice, strict=False))
        hosted |= {"train_dataloader": hosted["val_dataloader"], "optimizer": number % 3 == 0}
        hookline("train", write_recipe(config | {"hosted": hosted}, "recipe.py"), "--work-dir", number, "--seed", 3)
        assert largest_difference(weights_in(str(number)), weights_in("theirs")) < 1e-4, hosted
        assert scores_in(str(number)) == scores_in("theirs"), hosted


def test_a_class_of_the_users_wins_over_a_built_in_one_of_its_name(data):
    home, registry = (f"{TOOLBOX}.registry", "TRANSFORMS") if IS_NEWER else (f"{TOOLBOX}.datasets", "PIPELINES")
    Path("mine.py").write_text(
        f"from {home} import {registry}\n@{registry}.register_module(force=True)\nclass Resize:\n"
        "    def __init__(self, **options): pass\n"
    )
    report = check(plain_recipe(data) | {"custom_imports": {"imports": ["mine"]}})
    assert len(hosted_in(report)) == 2
    assert "Resize is a class of your own" in str(report["components"])


@pytest.mark.parametrize(
    ("change", "key", "message"),
    [
        ({"model.backbone.type": "ConvNext"}, "model.backbone.type", 'did you mean "ConvNeXt"?'),
        ({"model.backbone.dept": 18}, "model.backbone.dept", 'did you mean "depth"?'),
        ({"custom_hooks": [{"type": "Nothing"}]}, "custom_hooks.0.type", "custom_imports"),
        ({"hosted": {"modle": True}}, "hosted.modle", "choose from model"),
        ({"hosted": "yes"}, "hosted", "must be true, false"),
        ({"model.backbone.type": "mmpose.Hourglass"}, "model", "pip install 'mmpose"),
    ],
)
def test_a_fault_is_named_with_its_remedy(data, change, key, message):
    config = plain_recipe(data)
    for path, value in change.items():
        *above, last = path.split(".")
        (config[above[0]][above[1]] if above else config)[last] = value
    [fault] = check(config, status=2)["unsupported"]
    assert (fault["key"], fault["origin"]) == (key, "recipe.py")
    assert message in fault["message"]


def test_an_operator_that_is_not_supplied_is_named(data):
    config = small_recipe("faster_rcnn", data, reseeds=False)
    config["model"]["test_cfg"]["rcnn"]["nms"]["type"] = "soft_nms"
    config["model"]["roi_head"]["bbox_roi_extractor"]["roi_layer"] = {"type": "RoIPool", "output_size": 7}
    messages = " ".join(fault["message"] for fault in check(config, status=2)["unsupported"])
    assert "softnms" in messages
    assert "roi_pool" in messages


def test_without_the_packages_each_command_says_what_to_do(data):
    build = Path(package.__file__).parent.parent
    recipe = write_recipe(small_recipe("segformer", data, reseeds=False), "recipe.py")
    plain = subprocess.run([build.parent / "bin/hookline", "train", recipe], capture_output=True, text=True)
    assert "run this command as python -m hookline" in plain.stderr
    bare = subprocess.run(
        [sys.executable, "-m", "hookline", "train", recipe],
        capture_output=True,
        text=True,
        env={"PYTHONPATH": str(build)},
    )
    assert ("pip install mmengine" if IS_NEWER else "pip install 'mmcv<2' 'mmsegmentation<1'") in bare.stderr
