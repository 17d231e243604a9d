"""Keywords, recipes that name Python's types, and `python -m hookline`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SGD, Net, Points, assert_close, make_runner, points, records, run_python, seeded, trained

import hookline
from hookline.registry import REGISTRIES

PARTS = """
import hookline
import support
import torch

hookline.MODELS.register_module(module=support.Net)
hookline.DATASETS.register_module(module=support.Points)

@hookline.HOOKS.register_module()
class Scale(hookline.Hook):
    def __init__(self, factor, fails_at=None):
        self.factor, self.fails_at = factor, fails_at

    def before_train_iter(self, runner):
        assert runner.iter != self.fails_at, "mine"
        runner.log_scalar("factor", self.factor)

@hookline.METRICS.register_module()
class Count(hookline.Metric):
    def process(self, batch, predictions):
        self.results += [1] * len(predictions)

    def compute_metrics(self, results):
        return {"count": len(results)}

@hookline.OPTIMIZERS.register_module("Mine")
class Optimizer(torch.optim.SGD):
    pass

@hookline.COLLATE_FNS.register_module()
def stack(samples, factor=1):
    inputs, labels = torch.utils.data.default_collate(samples)
    return factor * inputs, labels
"""
DATA = {"type": "Points", "noise": 0.1}
COMMON = {"custom_imports": {"imports": ["parts"]}, "model": {"type": "Net", "dropout": 0.1}, "device": "cpu"}
COMMON |= {"custom_hooks": [{"type": "Scale", "factor": 2}], "work_dir": "w"}
MMCV = COMMON | {
    "data": {"samples_per_gpu": 4, "workers_per_gpu": 1, "train": DATA, "val": DATA, "collate_fn": {"type": "stack"}},
    "optimizer": {"type": "Mine", **SGD},
    "evaluation": {"metric": {"type": "Count"}},
    "log_config": {"interval": 4},
    "checkpoint_config": {"interval": 3, "by_epoch": False},
    "total_epochs": 2,
    "seed": 1,
}
MMENGINE = COMMON | {
    "train_dataloader": {"batch_size": 4, "dataset": DATA, "sampler": {"type": "DefaultSampler", "shuffle": True}},
    "val_dataloader": {"batch_size": 4, "dataset": DATA},
    "val_evaluator": {"type": "Count"},
    "val_cfg": {},
    "optim_wrapper": {"optimizer": {"type": "Mine", **SGD}},
    "train_cfg": {"by_epoch": True, "max_epochs": 2},
    "default_hooks": {
        "logger": {"type": "LoggerHook", "interval": 4},
        "checkpoint": {"type": "CheckpointHook", "interval": 3, "by_epoch": False},
    },
    "randomness": {"seed": 1},
}


@pytest.fixture(autouse=True)
def project(monkeypatch):
    for registry in REGISTRIES.values():
        monkeypatch.setattr(registry, "factories", {})
    monkeypatch.delitem(sys.modules, "parts", raising=False)
    Path("project").mkdir()
    Path("project/parts.py").write_text(PARTS)
    Path("project/exp.json").write_text(json.dumps(MMCV))


@pytest.mark.parametrize("recipe", [MMCV, MMENGINE])
def test_a_recipe_names_every_kind_of_python_part_and_resumes(recipe):
    Path("project/exp.py").write_text("".join(f"{key} = {value!r}\n" for key, value in recipe.items()))
    results = hookline.train("project/exp.py", cfg_options={"custom_hooks.0.factor": 3})
    assert results["metrics"] == {"count": 30} and results["iter"] == 16 and records()[-1]["factor"] == 3
    hookline.train("project/exp.py", resume="w/iter_9.pth", work_dir="again")
    assert_close("again/latest.pth", "w/latest.pth", 0)


def test_the_command_gives_the_same_run_and_tests_it():
    hookline.train("project/exp.json", work_dir="from_python")
    run_python("-m", "hookline", "train", "project/exp.json")
    assert_close("w/latest.pth", "from_python/latest.pth", 0)
    assert '"count":30' in run_python("-m", "hookline", "test", "w/exp.json", "w/latest.pth", "--json").replace(" ", "")


def test_the_command_lists_and_checks_python_types():
    assert "fails_at" in run_python("-m", "hookline", "list", "hook", "--plugin", "project/parts.py")
    assert "ok" in run_python("-m", "hookline", "check", "project/exp.json", "--build")


def test_the_commands_ranks_give_one_processs_result_and_show_a_traceback():
    same = ["--cfg-options", "model.dropout=0", "data.train.size=32"]
    hookline.train(
        "project/exp.json", {"model.dropout": 0, "data.train.size": 32, "data.samples_per_gpu": 8}, work_dir="alone"
    )
    command = ["-m", "hookline", "train", "project/exp.json", "--nproc", "2", *same]
    output = run_python(*command, "custom_hooks.0.fails_at=5", status=1)
    assert "in before_train_iter" in output and "AssertionError: mine" in output
    run_python(*command, "--resume")
    assert_close("w/latest.pth", "alone/latest.pth")


def test_the_plain_command_says_how_to_run_python():
    job = subprocess.run([os.environ["HOOKLINE_COMMAND"], "train", "project/exp.json"], capture_output=True, text=True)
    assert job.returncode == 2 and "python -m hookline" in job.stderr


def test_a_python_model_trains_on_a_built_in_dataset():
    np.savez("data.npz", inputs=Points().inputs, labels=Points().labels)
    model = seeded(Net)
    data = {"samples_per_gpu": 4, "shuffle": False, "train": {"type": "ArrayDataset", "arrays": "data.npz"}}
    make_runner(model, data=data).run()
    assert_close(model, trained(seeded(Net)), 0)


def test_keywords_may_be_mmengines():
    model = seeded(Net)
    wrapper = {"optimizer": {"type": "SGD", **SGD}, "accumulative_counts": 2}
    results = hookline.Runner(model, max_epochs=2, optim_wrapper=wrapper, work_dir="w").run(points(), points())
    assert_close(model, trained(seeded(Net), optimizer_config={"update_interval": 2}), 0)
    assert "loss" in results["metrics"]


def test_a_recipes_model_and_data_may_be_replaced_by_objects():
    model = seeded(Net)
    hookline.Runner.from_config("project/exp.json", model=model, max_epochs=1).run(points(), points(9))
    assert records(mode="val")[-1]["count"] == 9
    assert_close(model, trained(seeded(Net), max_epochs=1))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"custom_hooks.0.factr": 1}, ["factr", "factor"]),
        ({"custom_hooks": [{"type": "Scale"}]}, ["custom_hooks", "factor"]),
        ({"custom_hooks.0.type": "Scal"}, ["Scale"]),
        ({"custom_imports.imports": ["absent"]}, ["custom_imports", "absent", "PYTHONPATH"]),
        ({"optimizer.momentun": 1}, ["momentun", "momentum"]),
    ],
)
def test_a_fault_in_a_recipe_names_the_key(options, words):
    with pytest.raises(hookline.ConfigError) as caught:
        hookline.train("project/exp.json", options)
    assert all(word in str(caught.value) for word in words), caught.value


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_iters": 3, "max_epochs": 3}, "one of max_epochs and max_iters"),
        ({"optimiser_config": {}}, "optimizer_config"),
        ({"precision": 16}, "precision.*no keyword"),
        ({"optimizer": {"type": "SGD", "lr": "fast"}}, r"optimizer\.lr"),
        ({"metrics": [{"type": "Accuracy"}]}, "validation loader"),
    ],
)
def test_a_bad_keyword_is_named(keywords, message):
    with pytest.raises(hookline.ConfigError, match=message):
        trained(Net(), **keywords)
    assert not Path("w").exists()


def test_an_error_in_an_imported_module_is_its_own():
    Path("project/parts.py").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError):
        hookline.train("project/exp.json")


def test_a_name_is_registered_once_unless_a_cell_runs_again():
    for _ in range(2):
        hookline.MODELS.register_module(type("Mine", (Net,), {}))
    for name in "Mine", "MLP":
        with pytest.raises(hookline.ConfigError, match="force=True"):
            hookline.MODELS.register_module(name, module=Net)
        hookline.MODELS.register_module(name, force=True, module=Net)


DRAWING = """
@hookline.DATASETS.register_module()
def Drawn():
    return torch.utils.data.random_split(support.Points(60), [30, 30])[0]
"""


def test_a_command_without_a_seed_builds_its_parts_with_the_checkpoints():
    Path("project/parts.py").write_text(PARTS + DRAWING)
    recipe = MMCV | {"seed": None, "data": {"samples_per_gpu": 4, "train": {"type": "Drawn"}}, "evaluation": None}
    Path("project/exp.json").write_text(json.dumps(recipe))
    run_python("-m", "hookline", "train", "project/exp.json")
    run_python("-m", "hookline", "train", "project/exp.json", "--resume-from", "w/iter_3.pth", "--work-dir", "again")
    assert_close("again/latest.pth", "w/latest.pth", 0)


def test_tuples_and_integer_keys_reach_a_python_part():
    options, given = {"size": (1, [2, (3,)]), "weights": {0: 1.5}, "names": {"0": 1}}, []
    hookline.HOOKS.register_module("Mine", module=lambda **own: given.append(own) or hookline.Hook())
    recipe = MMCV | {"custom_hooks": [{"type": "Mine", **options}]}
    Path("project/exp.py").write_text("".join(f"{key} = {value!r}\n" for key, value in recipe.items()))
    hookline.train("project/exp.py")
    hookline.train("project/exp.py", cfg_options={"custom_hooks.0.weights.other": 1})
    trained(Net(), custom_hooks=recipe["custom_hooks"])
    assert given == [options, options | {"weights": {"0": 1.5, "other": 1}}, options]


def test_built_in_fields_go_by_position_with_the_inputs_first():
    np.savez("data.npz", labels=np.full((4, 2), 9, "f"), inputs=np.ones((4, 2), "f"))

    class Regression(torch.nn.Linear):
        def forward(self, x, y):
            assert x.max() == 1 and y.max() == 9
            return (super().forward(x) - y).square().mean()

    loaders = {"samples_per_gpu": 4, "train": {"type": "ArrayDataset", "arrays": "data.npz"}}
    assert make_runner(Regression(2, 2), data=loaders).run()["iter"] == 2


@pytest.mark.parametrize(
    "keywords",
    [
        {"optimizer": torch.optim.Adam},
        {"device": torch.device("cpu")},
        {"amp": True, "optimizer_config": {"dtype": torch.bfloat16}},
        {"param_scheduler": [{"type": "StepLR", "step_size": 1}]},
    ],
)
def test_keywords_as_a_python_user_writes_them(keywords):
    assert make_runner(Net(), **keywords).run(points())["iter"] == 16


@pytest.mark.parametrize(
    ("keywords", "remedy"),
    [
        ({"max_epoch": 1}, "did you mean max_epochs"),
        ({"amp": "bf16"}, "dtype="),
        ({"loss": torch.nn.CrossEntropyLoss()}, "lambda model, batch"),
        ({"custom_hooks": [hookline.OptimizerHook()]}, "as optimizer_config"),
        ({"lr_config": torch.optim.lr_scheduler.StepLR(torch.optim.SGD(Net().parameters()), 1)}, "LRSchedulerHook"),
    ],
)
def test_a_newcomers_mistake_gets_its_remedy(keywords, remedy):
    with pytest.raises((hookline.ConfigError, TypeError), match=remedy):
        trained(Net(), **keywords)
