"""What upstream's hooks see, and what they can do."""

import json
from pathlib import Path

import pytest
import runs
import torch
from generated_data import replace
from runs import hookline, largest_difference, log_lines, weights_in
from small_recipes import IS_NEWER, small_recipe, write_recipe
from test_choice import TOOLBOX, plain_recipe

IMPORTS = (
    "from mmengine.hooks import Hook\nfrom mmengine.registry import HOOKS"
    if IS_NEWER
    else "from mmcv.runner import HOOKS, Hook"
)
RECORDER = """
    def __init__(self):
        for event in dir(Hook):
            if event.startswith(("before_", "after_")) and "checkpoint" not in event and event not in SKIPPED:
                setattr(self, event, functools.partial(self.record, event))

    def record(self, event, runner, batch_idx=None, data_batch=None, outputs=None, metrics=None):
        metrics = {name: round(float(score), 2) for name, score in (metrics or {}).items()}
        seen = [event, runner.epoch, runner.iter, runner.max_epochs, batch_idx, metrics, sorted(data_batch or ())]
        if event == "after_train_iter":
            optimizer = runner.optim_wrapper if outputs else runner.optimizer
            seen += [runner.max_iters, round(optimizer.param_groups[0]["lr"], 9), sorted(outputs or runner.outputs)]
        with open(os.path.join(runner.work_dir, "seen.jsonl"), "a") as file:
            print(json.dumps(seen), file=file)
"""


@pytest.fixture(autouse=True)
def imported():
    runs.import_toolbox(TOOLBOX)


def with_hook(config, body, **options):
    head = f"import functools, json, os, torch\n{IMPORTS}\nSKIPPED = ('before_epoch', 'after_epoch')\n"
    Path("mine.py").write_text(f"{head}@HOOKS.register_module()\nclass Mine(Hook):{body}")
    hooks = [{"type": "Mine", **options}]
    return write_recipe(config | {"custom_imports": {"imports": ["mine"]}, "custom_hooks": hooks}, "recipe.py")


@pytest.mark.parametrize("by_epoch", [True, False])
def test_events_come_in_upstreams_order_with_its_counters(data, by_epoch, monkeypatch):
    monkeypatch.syspath_prepend(".")
    runs.import_toolbox(toolbox := TOOLBOX if by_epoch else "mmseg")
    config = plain_recipe(data) | {"hosted": {"model": True}} if by_epoch else small_recipe("fcn", data)
    # mmcv 1.x has no max_epochs for iterations, and its epoch advances a batch later.
    body = (
        RECORDER
        if IS_NEWER or by_epoch
        else RECORDER.replace("runner.epoch, runner.iter, runner.max_epochs", "runner.iter")
    )
    recipe = with_hook(config, body)
    runs.train_upstream(toolbox, recipe, "theirs")
    hookline("train", recipe, "--work-dir", "ours", "--seed", 3)
    ours, theirs = (
        [json.loads(line) for line in Path(each, "seen.jsonl").read_text().splitlines()] for each in ("ours", "theirs")
    )
    assert ours == theirs


def test_an_attribute_that_is_lacking_is_named(data):
    recipe = with_hook(plain_recipe(data), "\n    def before_train_epoch(self, runner): runner.strategy")
    assert 'no "runner.strategy"' in hookline("train", recipe, status=1)


@pytest.mark.parametrize(
    "statement",
    ["runner.should_stop = True", "runner._max_epochs = 1", *["runner.train_loop.stop_training = True"] * IS_NEWER],
)
def test_a_hook_can_end_the_run(data, statement):
    recipe = with_hook(plain_recipe(data), f"\n    def after_train_epoch(self, runner): {statement}")
    hookline("train", recipe, "--work-dir", "w")
    assert [file.name for file in Path("w").glob("epoch_*")] == ["epoch_1.pth"]


def test_what_a_hook_logs_is_in_the_log(data):
    hookline("train", write_recipe(small_recipe("project", data), "recipe.py"), "--work-dir", "w")
    assert [line["margin"] for line in log_lines("w") if "margin" in line][-1] > 1


def test_a_state_that_cannot_be_saved_is_named(data):
    recipe = with_hook(plain_recipe(data), "\n    def after_train_epoch(self, runner): self.steps = iter(range(3))")
    hookline("train", recipe, "--work-dir", "w")
    assert "Mine has changed steps, which a checkpoint cannot hold" in hookline(
        "train", recipe, "--resume-from", "w/epoch_2.pth"
    )


def test_a_change_to_the_pipeline_is_made_again_on_a_resume(data):
    loader = "train_dataloader" if IS_NEWER else "data_loader"
    body = f"""
    def before_train_epoch(self, runner):
        if runner.epoch == 1:
            steps = runner.{loader}.dataset.pipeline.transforms
            steps.insert(1, lambda results: results | dict(img=results["img"] // 4))
"""
    config = plain_recipe(data)
    hookline(
        "train",
        write_recipe(config | {"hosted": {"train_dataloader": True}}, "plain.py"),
        "--work-dir",
        "plain",
        "--seed",
        3,
    )
    recipe = with_hook(config, body)
    hookline("train", recipe, "--work-dir", "whole", "--seed", 3)
    hookline("train", recipe, "--work-dir", "resumed", "--resume-from", "whole/epoch_2.pth")
    assert largest_difference(weights_in("whole"), weights_in("plain")) > 0
    assert largest_difference(weights_in("whole"), weights_in("resumed")) == 0


@pytest.mark.skipif(IS_NEWER, reason="mmengine has no optimizer hooks")
def test_an_optimizer_hook_of_the_users_does_the_update(data, monkeypatch):
    monkeypatch.syspath_prepend(".")
    body = """
    def after_train_iter(self, runner):
        runner.optimizer.zero_grad()
        (2 * runner.outputs["loss"]).backward()
        torch.nn.utils.clip_grad_value_(runner.model.parameters(), 0.1)
        runner.optimizer.step()
"""
    recipe = with_hook(plain_recipe(data), body)
    Path(recipe).write_text(Path(recipe).read_text() + "custom_hooks = []\noptimizer_config = dict(type='Mine')\n")
    runs.train_upstream(TOOLBOX, recipe, "theirs")
    hookline("train", recipe, "--work-dir", "ours", "--seed", 3)
    assert largest_difference(weights_in("ours"), weights_in("theirs")) < 1e-6


@pytest.mark.skipif(not IS_NEWER, reason="mmcv 1.x has no visualizer")
def test_pictures_and_numbers_reach_the_visualizers_backends(data):
    runs.import_toolbox("mmdet")
    Path("mine.py").write_text(
        "from mmengine.registry import VISBACKENDS\nfrom mmengine.visualization import LocalVisBackend\n"
        "@VISBACKENDS.register_module()\nclass Board(LocalVisBackend): pass\n"
    )
    config = small_recipe("retinanet", data, workers=0) | {"custom_imports": {"imports": ["mine"]}}
    config["default_hooks"]["visualization"].update(draw=True, interval=1)
    config["visualizer"]["vis_backends"] = [{"type": "Board"}]
    hookline("train", write_recipe(config, "recipe.py"), "--work-dir", "w")
    assert list(Path("w").glob("*/vis_data/vis_image/*.png"))
    [scalars] = Path("w").glob("*/vis_data/scalars.json")
    assert '"loss_cls"' in scalars.read_text()
    assert '"coco/bbox_mAP"' in scalars.read_text()


def test_an_option_of_a_step_that_changes_within_an_epoch_is_resumed(data):
    loader = "train_dataloader" if IS_NEWER else "data_loader"
    body = f"""
    def before_train_iter(self, runner, **_):
        if runner.iter == 5:
            runner.{loader}.dataset.pipeline.transforms[1].interpolation = "nearest"
"""
    config = plain_recipe(data)
    replace(config, num_workers=0, workers_per_gpu=0)
    recipe = with_hook(config, body)
    hookline("train", recipe, "--work-dir", "whole", "--seed", 3)
    hookline("train", recipe, "--work-dir", "resumed", "--resume-from", "whole/epoch_2.pth")
    assert largest_difference(weights_in("whole"), weights_in("resumed")) == 0


def test_what_a_hook_sets_up_is_of_the_new_run_and_what_it_counts_is_resumed(data):
    body = f"""
    def {"before_train" if IS_NEWER else "before_run"}(self, runner):
        self.folder, self.seen = runner.work_dir, []

    def after_train_iter(self, runner, **_):
        self.seen.append(runner.iter)
        self.__dict__.setdefault("late", []).append(runner.iter)
        with open(os.path.join(self.folder, "seen.json"), "w") as file:
            json.dump([self.seen, self.late], file)
"""
    recipe = with_hook(plain_recipe(data), body)
    hookline("train", recipe, "--work-dir", "whole")
    hookline("train", recipe, "--work-dir", "resumed", "--resume-from", "whole/epoch_1.pth")
    assert Path("resumed/seen.json").read_text() == Path("whole/seen.json").read_text()


def test_a_hook_saves_a_checkpoint_with_its_own_meta(data):
    body = """
    def after_train_epoch(self, runner):
        runner.save_checkpoint(runner.work_dir, "mine.pth", meta={"note": "kept"})
"""
    hookline("train", with_hook(plain_recipe(data), body), "--work-dir", "work")
    assert torch.load("work/mine.pth", weights_only=True)["meta"]["note"] == "kept"


def test_check_does_not_credit_the_users_hook_to_the_toolbox(data):
    said = hookline("check", "--json", with_hook(plain_recipe(data), " pass"))
    report = json.loads(next(line for line in said.splitlines() if line.startswith("{")))
    assert [each["source"] for each in report["components"] if each["type"] == "Mine"] == ["Python"]
