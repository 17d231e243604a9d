"""Exports of hosted models, and reports on upstream's own runs."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import runs
from PIL import Image
from runs import hookline, last_checkpoint
from small_recipes import IS_NEWER, SHIPPED, small_recipe, write_recipe
from test_choice import plain_recipe


def scores_of(image):
    session = onnxruntime.InferenceSession("model.onnx")
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    return session.run(["scores"], {"images": np.array(Image.open(image)).transpose(2, 0, 1)[None]})[0][0], metadata


def test_a_hosted_timm_backbone_gives_predicts_scores(data):
    runs.import_toolbox(SHIPPED["convnext"][0])
    config = plain_recipe(data)
    config["model"]["backbone"] = {"type": "TIMMBackbone", "model_name": "test_resnet"}
    config["model"]["head"]["in_channels"] = 96
    hookline("train", recipe := write_recipe(config, "recipe.py"), "--work-dir", "run")
    hookline("export", recipe, last_checkpoint("run"), "-o", "model.onnx")
    Image.open(data / "images/val0.png").crop((0, 0, 64, 64)).save("square.png")
    top = json.loads(hookline("predict", recipe, last_checkpoint("run"), "square.png", "--json").splitlines()[-1])[
        "top"
    ]
    scores, metadata = scores_of("square.png")
    assert dict(zip(metadata["classes"], scores, strict=True)) == pytest.approx(
        {each["class"]: each["score"] for each in top}, abs=1e-3
    )
    assert metadata["resize"] == {"height": 64, "width": 64, "interpolation": "bilinear", "backend": "cv2"}


def test_a_hosted_segmenter_gives_predicts_classes(data):
    runs.import_toolbox("mmseg")
    hookline("train", recipe := write_recipe(small_recipe("fcn", data), "recipe.py"), "--work-dir", "run")
    hookline("export", recipe, last_checkpoint("run"), "-o", "model.onnx", "--size", 64, 80)
    image = data / "images/val1.png"
    top = json.loads(hookline("predict", recipe, last_checkpoint("run"), image, "--json").splitlines()[-1])["top"]
    scores, metadata = scores_of(image)
    assert metadata["resize"]["fit"] == [64, 80]
    for each in top:
        assert (scores.argmax(0) == each["label"]).mean() == pytest.approx(each["score"], abs=1e-3)


def test_a_report_reads_upstreams_logs_and_configs(data):
    runs.import_toolbox(toolbox := SHIPPED["convnext"][0])
    for name, rate in ("slow", 1e-4), ("fast", 2e-3):
        config = plain_recipe(data)
        (config["optim_wrapper"] if IS_NEWER else config)["optimizer"]["lr"] = rate
        runs.train_upstream(toolbox, write_recipe(config, "recipe.py"), name)
    runs.without_python("report", "slow", "fast", "--checkpoint", "slow/epoch_3.pth", "--config", "recipe.py")
    page = Path("report.html").read_text()
    assert re.search("Settings that differ.*lr=0.0001.*lr=0.002.*Curves", page, re.DOTALL)
    [(name, score)] = runs.scores_in("slow")[-1].items()
    assert f"<th>val {name}</th><td>{score:g} " in page
    assert f"{score:.1f}% of 5 samples" in page
    assert "waiting for data" in page


def test_find_lr_sweeps_a_hosted_model(data):
    runs.import_toolbox(SHIPPED["convnext"][0])
    recipe = write_recipe(plain_recipe(data) | {"hosted": True}, "recipe.py")
    assert "Suggested lr: " in hookline("find-lr", recipe, "--updates", 60, "--min-lr", 1e-5, "--seed", 0)
    assert not Path("work_dirs").exists()
