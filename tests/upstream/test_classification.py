"""Dataset wrappers, multi-label heads and metrics, without Python, against mmcls's and MMPreTrain's scripts."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import runs
from generated_data import files_of
from runs import largest_difference, weights_in, without_python
from small_recipes import IS_NEWER, SHIPPED, write_recipe

TOOLBOX = SHIPPED["convnext"][0]
COLOURS = {"mean": [120.0, 110.0, 100.0], "std": [60.0, 55.0, 50.0], "to_rgb": True}
BACKBONE = {"type": "ResNet", "depth": 18, "stem_channels": 8, "base_channels": 8, "out_indices": (1,)}
BACKBONE |= {"num_stages": 2, "strides": (1, 2), "dilations": (1, 1)}
LABELS = [[0, 2], [1], [0, 1, 2], [2], [], [1, 2], [0], [0, 1]]


@pytest.fixture(autouse=True)
def imported():
    runs.import_toolbox(TOOLBOX)


def dataset_of(data, split):
    steps = [{"type": "LoadImageFromFile"}, {"type": "Resize", "scale" if IS_NEWER else "size": (32, 32)}]
    if IS_NEWER:
        steps += [{"type": "PackInputs"}]
    else:
        steps += [{"type": "Normalize", **COLOURS}, {"type": "ImageToTensor", "keys": ["img"]}]
        steps += [{"type": "ToTensor", "keys": ["gt_label"]}] * (split == "train")
        steps += [{"type": "Collect", "keys": ["img", "gt_label"][: 1 + (split == "train")]}]
    return files_of(TOOLBOX, data, split) | {"pipeline": steps}


def compare(train, val, head=None, evaluation=None):
    head = {"type": "LinearClsHead", "in_channels": 16, "num_classes": 2} | (head or {})
    model = {"type": "ImageClassifier", "backbone": BACKBONE, "neck": {"type": "GlobalAveragePooling"}, "head": head}
    optimizer = {"type": "SGD", "lr": 0.01, "momentum": 0.9}
    config = {"model": model, "load_from": "first.pth"}
    if IS_NEWER:
        in_order = {
            "batch_size": 4,
            "persistent_workers": False,
            "sampler": {"type": "DefaultSampler", "shuffle": False},
        }
        config |= {"train_dataloader": in_order | {"dataset": train}, "val_dataloader": in_order | {"dataset": val}}
        config |= {"default_scope": TOOLBOX, "data_preprocessor": COLOURS, "optim_wrapper": {"optimizer": optimizer}}
        config |= {"train_cfg": {"by_epoch": True, "max_epochs": 3}, "val_cfg": {}}
        config["val_evaluator"] = evaluation or {"type": "Accuracy"}
    else:
        config["data"] = {"samples_per_gpu": 4, "workers_per_gpu": 0, "persistent_workers": False}
        config["data"] |= {"train": train, "val": val, "train_dataloader": {"shuffle": False}}
        config |= {"optimizer": optimizer, "optimizer_config": {}, "lr_config": {"policy": "fixed"}}
        config |= {"runner": {"type": "EpochBasedRunner", "max_epochs": 3}, "checkpoint_config": {"interval": 3}}
        config |= {"log_config": {"interval": 1, "hooks": [{"type": "TextLoggerHook"}]}}
        config |= {"log_level": "INFO", "resume_from": None, "workflow": [("train", 1)]}
        config["evaluation"] = evaluation or {"metric_options": {"topk": (1,)}}
    runs.write_first_weights(TOOLBOX, copy.deepcopy(model), "first.pth")
    runs.train_upstream(TOOLBOX, recipe := write_recipe(config, "recipe.py"), "theirs")
    without_python("train", recipe, "--work-dir", "ours")
    assert largest_difference(weights_in("ours"), weights_in("theirs")) < 1e-4
    assert runs.scores_in("ours")
    runs.assert_same_scores("ours", "theirs")


def test_wrappers_give_upstreams_samples_in_its_order(data):
    train, val = dataset_of(data, "train"), dataset_of(data, "val")
    Path("uneven.txt").write_text("".join(f"train{index}.png {int(index == 3)}\n" for index in range(7)))
    parts = [
        {"type": "RepeatDataset", "times": 2, "dataset": train},
        {"type": "ClassBalancedDataset", "oversample_thr": 0.8, "dataset": train | {"ann_file": "uneven.txt"}},
        *([train | {"indices": [5, 0, -1]}, train | {"indices": -2}] if IS_NEWER else []),
    ]
    compare({"type": "ConcatDataset", "datasets": parts}, {"type": "ConcatDataset", "datasets": [val, val]})


def test_folds_are_upstreams(data):
    folds = {"type": "KFoldDataset", "fold": 1, "num_splits": 4, "seed": 7}
    unlabelled = dataset_of(data, "train") | {"pipeline": dataset_of(data, "val")["pipeline"]}
    compare(folds | {"dataset": dataset_of(data, "train")}, folds | {"dataset": unlabelled, "test_mode": True})


def test_scores_at_several_thresholds_have_upstreams_names(data):
    options = {"topk": (1,), "thrs": (0.0, 0.55)}
    newer = [{"type": "Accuracy", **options}, {"type": "SingleLabelMetric", "thrs": (0.0, 0.55)}]
    older = {"metric": ["accuracy", "precision", "f1_score"], "metric_options": options}
    compare(dataset_of(data, "train"), dataset_of(data, "val"), evaluation=newer if IS_NEWER else older)


def register_multi_label_lists():
    """mmcls leaves the reading of its MultiLabelDataset to a subclass."""
    from mmcls.datasets import DATASETS, MultiLabelDataset

    @DATASETS.register_module("MultiLabelDataset", force=True)
    class Listed(MultiLabelDataset):
        def load_annotations(self):
            rows = [np.isin(range(3), labels).astype("int8") for labels in LABELS]
            files = [{"filename": f"train{index}.png"} for index in range(len(rows))]
            return [
                {"img_prefix": self.data_prefix, "img_info": file, "gt_label": row}
                for file, row in zip(files, rows, strict=True)
            ]


@pytest.mark.parametrize(
    "loss", [{"type": "CrossEntropyLoss", "use_sigmoid": True}, {"type": "AsymmetricLoss"}], ids=str
)
def test_multi_label_training_and_scores_are_upstreams(loss, data):
    listed = [{"img_path": f"train{index}.png", "gt_label": labels} for index, labels in enumerate(LABELS)]
    Path("labels.json").write_text(json.dumps({"metainfo": {"classes": ["a", "b", "c"]}, "data_list": listed}))
    files = {"type": "MultiLabelDataset", "ann_file": "labels.json", "data_prefix": f"{data}/images"}
    if IS_NEWER:
        files["data_prefix"] = {"img_path": files["data_prefix"]}
        evaluation = [{"type": "AveragePrecision"}, {"type": "MultiLabelMetric"}]
        evaluation += [
            {"type": "MultiLabelMetric", "topk": 2, "average": "micro"},
            {"type": "MultiLabelMetric", "thr": 0.6},
        ]
    else:
        register_multi_label_lists()
        files["classes"] = ["a", "b", "c"]
        evaluation = {"metric": ["mAP", "CP", "OP", "CR", "OR", "CF1", "OF1"]}
    train, val = (files | {"pipeline": dataset_of(data, split)["pipeline"]} for split in ("train", "val"))
    compare(train, val, {"type": "MultiLabelLinearClsHead", "num_classes": 3, "loss": loss}, evaluation)


@pytest.mark.skipif(not IS_NEWER, reason="mmcls has no such metric")
def test_the_confusion_matrix_is_upstreams(data):
    from mmpretrain.evaluation import ConfusionMatrix

    compare(dataset_of(data, "train"), dataset_of(data, "val"))
    words = ["recipe.py", "ours/epoch_3.pth", "--json"]
    cells = json.loads(without_python("test", *words, "--cfg-options", "val_evaluator.type=ConfusionMatrix"))
    lines = without_python("predict", *words, *(data / f"images/val{index}.png" for index in range(5))).splitlines()
    matrix = ConfusionMatrix.calculate([json.loads(line)["top"][0]["label"] for line in lines], [0, 1, 0, 1, 0], 2)
    assert cells == {
        f"confusion_matrix/{row}_{column}": matrix[row, column] for row, column in matrix.nonzero().tolist()
    }
