"""Small forms of the toolboxes' own recipes, against their own scripts."""

import json
import math
from pathlib import Path

import pytest
import runs
from runs import hookline, largest_difference, last_checkpoint, scores_in, weights_in
from small_recipes import IS_NEWER, NAMES, SHIPPED, small_recipe, write_recipe

ONE_OF_EACH_TASK = ("fcn", "mask_rcnn", "yolox", "project", "moco" if IS_NEWER else "dino")


@pytest.fixture(params=NAMES)
def name(request):
    if request.param not in ONE_OF_EACH_TASK and not request.config.getoption("--all-recipes"):
        pytest.skip("needs --all-recipes")
    runs.import_toolbox(SHIPPED[request.param][0])
    return request.param


def test_it_ends_as_under_upstreams_runner_and_checkpoints_go_both_ways(name, data):
    toolbox, recipe = SHIPPED[name][0], write_recipe(small_recipe(name, data), "recipe.py")
    runs.train_upstream(toolbox, recipe, "theirs")
    hookline("train", recipe, "--work-dir", "ours", "--seed", 3)
    difference = largest_difference(weights_in("ours"), weights_in("theirs"))
    print(f"\n{name}: {difference:.1e} from upstream")
    assert difference < 1e-4
    runs.assert_same_scores("ours", "theirs")
    scores = scores_in("ours")

    first = "theirs/iter_5.pth" if toolbox == "mmseg" else "theirs/epoch_2.pth"
    log = hookline("train", recipe, "--work-dir", "continued", "--resume-from", first, "--seed", 3)
    assert "starts afresh" not in log
    assert weights_in("continued").keys() == weights_in("theirs").keys()
    if not scores:
        return
    tested = json.loads(hookline("test", recipe, last_checkpoint("ours"), "--json").splitlines()[-1])
    assert tested.keys() == scores[-1].keys()
    if name != "yolox" or IS_NEWER:  # mmdet 2 last evaluates it before its last epoch.
        assert tested == pytest.approx(scores[-1], abs=1e-4, nan_ok=True) or (toolbox != "mmseg" and not IS_NEWER)
    measure = {
        "mmcls": ["--metrics", "accuracy", "--metric-options", "topk=1"],
        "mmseg": ["--eval", "mIoU"],
        "mmdet": ["--eval", "bbox"],
    }
    theirs = runs.upstream(toolbox, "test", recipe, last_checkpoint("ours"), *([] if IS_NEWER else measure[toolbox]))
    assert "missing keys" not in theirs


@pytest.mark.parametrize("ranks", [1, 2])
def test_it_resumes_to_the_bit_within_an_epoch(name, ranks, data):
    config = small_recipe(name, data, reseeds=False, workers=ranks % 2)
    hook = {"type": "CheckpointHook", "interval": 9 // ranks + 1 - ranks % 2, "by_epoch": False}
    if not config.get("hosted"):  # Upstream's takes no name.
        hook["name"] = "within"
    config["custom_hooks"] = [*(config.get("custom_hooks") or ()), hook]
    recipe = write_recipe(config, "recipe.py")
    hookline("train", recipe, "--work-dir", "whole", "--seed", 3, ranks=ranks)
    within = f"whole/iter_{9 if ranks == 1 else 5}.pth"
    log = hookline("train", recipe, "--work-dir", "resumed", "--resume-from", within, "--seed", 3, ranks=ranks)
    assert "exact" not in log
    assert largest_difference(weights_in("resumed"), weights_in("whole")) == 0


def test_it_trains_with_amp_from_json_and_predicts(name, data):
    Path("recipe.json").write_text(json.dumps(small_recipe(name, data, reseeds=False, workers=0)))
    hookline("train", "recipe.json", "--work-dir", "amp", "--amp", "--seed", 3)
    losses = [line["loss"] for line in runs.log_lines("amp") if line.get("mode") == "train"]
    assert losses
    assert all(map(math.isfinite, losses))
    if name in ("moco", "mae", "dino"):
        return
    image = data / "images/val0.png"
    found = json.loads(hookline("predict", "recipe.json", last_checkpoint("amp"), image, "--json").splitlines()[-1])
    assert {each["class"] for each in found["top"]} <= {"none", "red", "green"}
    assert all(("box" in each) == (SHIPPED[name][0] == "mmdet") for each in found["top"])
    assert found["top"]


@pytest.mark.skipif(IS_NEWER, reason="mmengine has no workflow")
def test_a_val_phase_has_trainings_pipeline(data):
    runs.import_toolbox("mmdet")
    recipe = write_recipe(small_recipe("retinanet", data) | {"workflow": [("train", 1), ("val", 1)]}, "recipe.py")
    hookline("train", recipe, "--work-dir", "ours")
    assert len([scores for scores in scores_in("ours") if "loss_cls_val" in scores]) == 3


def test_a_constructors_groups_are_upstreams_and_resume_from_its_checkpoint(data):
    runs.import_toolbox("mmseg")
    config = small_recipe("fcn", data)
    arch = {"depths": [1, 1, 1, 1], "channels": [8, 16, 32, 64]}
    owner = SHIPPED["convnext"][0]
    config["model"]["backbone"] = {
        "type": f"{owner}.ConvNeXt",
        "arch": arch,
        "out_indices": [0, 1, 2, 3],
        "gap_before_final_norm": False,
    }
    config["custom_imports"] = {"imports": [f"{owner}.models"]}
    (config["optim_wrapper"] if IS_NEWER else config["optimizer"]).update(
        constructor="LearningRateDecayOptimizerConstructor",
        paramwise_cfg={"decay_rate": 0.5, "decay_type": "stage_wise", "num_layers": 6},
    )
    runs.train_upstream("mmseg", recipe := write_recipe(config, "recipe.py"), "theirs")
    hookline("train", recipe, "--work-dir", "ours", "--seed", 3)
    assert largest_difference(weights_in("ours"), weights_in("theirs")) < 1e-4
    assert "starts afresh" not in hookline(
        "train", recipe, "--work-dir", "continued", "--resume-from", "theirs/iter_5.pth"
    )


def test_an_option_that_upstream_refuses_is_traced_to_its_file_and_key(data):
    runs.import_toolbox("mmseg")
    recipe = write_recipe(small_recipe("fcn", data), "recipe.py")
    log = hookline("train", recipe, "--cfg-options", "model.decode_head.chanels=2", status=2)
    assert "recipe.py: model: mmseg cannot build it" in log.splitlines()[-1]
    assert "chanels" in log.splitlines()[-1]
