"""The built-in segmentors, without Python, against MMSegmentation's scripts."""

import copy
import json

import pytest
import runs
import torch
from generated_data import files_of, replace
from runs import largest_difference, weights_in, without_python
from small_recipes import IS_NEWER, write_recipe

NORM = {"type": "SyncBN"}
COLOURS = {"mean": [120.0, 110.0, 100.0], "std": [60.0, 55.0, 50.0]}
RESNET = {"type": "ResNetV1c", "depth": 18, "stem_channels": 8, "base_channels": 8}
DILATED = RESNET | {"dilations": (1, 1, 2, 4), "strides": (1, 2, 1, 1), "contract_dilation": True}
MOBILENET = {"type": "MobileNetV2", "norm_eval": True, "widen_factor": 0.25, "strides": (1, 2, 2, 1, 1, 1, 1)}
UNET = {"type": "UNet", "base_channels": 4, "num_stages": 3, "downsamples": (True, True)}
UNET |= {"strides": (1, 1, 1), "enc_num_convs": (2, 2, 2), "enc_dilations": (1, 1, 2)}
UNET |= {"dec_num_convs": (2, 2), "dec_dilations": (1, 2)}
# Scores are rounded to a ten-thousandth, so one pixel can turn the last digit.
LAST_DIGIT = 0.0101 if IS_NEWER else 0.000101
SLIDE = {"mode": "slide", "crop_size": (24, 32), "stride": (16, 12)}


def head(kind, in_channels, **options):
    usual = {"channels": 8, "num_classes": 3, "dropout_ratio": 0, "norm_cfg": NORM}
    return {"type": kind, "in_channels": in_channels} | usual | options


def loss(kind="CrossEntropyLoss", **options):
    return {"type": kind, **options}


def segmentor(backbone, decode_head, **options):
    parts = {"backbone": backbone | {"norm_cfg": NORM}, "decode_head": decode_head}
    return {"type": "EncoderDecoder", "test_cfg": {"mode": "whole"}} | parts | options


AUXILIARY = head("FCNHead", 32, in_index=2, num_convs=1, concat_input=False, loss_decode=loss(loss_weight=0.4))
HEADS = {
    "fcn": segmentor(DILATED, head("FCNHead", 64), auxiliary_head=AUXILIARY),
    "psp": segmentor(DILATED, head("PSPHead", 64, pool_scales=(2, 3), align_corners=True), test_cfg=SLIDE),
    "deeplabv3": segmentor(DILATED | {"multi_grid": (1, 2)}, head("ASPPHead", 64, dilations=(1, 2, 3))),
    "deeplabv3plus": segmentor(
        DILATED,
        head("DepthwiseSeparableASPPHead", 64, dilations=(1, 2), c1_in_channels=8, c1_channels=4),
        auxiliary_head=[AUXILIARY, AUXILIARY | {"in_index": 1, "in_channels": 16}],
    ),
    "upernet": segmentor(RESNET, head("UPerHead", [8, 16, 32, 64], in_index=[0, 1, 2, 3], pool_scales=(1, 2))),
    "unet": segmentor(UNET, head("FCNHead", 4, num_convs=1), test_cfg=SLIDE),
}
ON_UNET = {
    "dice": {"loss_decode": [loss(), loss("DiceLoss", loss_weight=3.0)]},
    "ohem": {"sampler": {"type": "OHEMPixelSampler", "thresh": 0.3, "min_kept": 200}},
    "ohem_by_loss": {
        "sampler": {"type": "OHEMPixelSampler", "min_kept": 900},
        "loss_decode": loss(avg_non_ignore=True),
    },
    "sigmoid": {"loss_decode": loss(use_sigmoid=True)},
    "class_weights": {"loss_decode": loss(class_weight=[0.5, 1.0, 2.0])},
    "one_logit": {"num_classes": 2, "out_channels": 1, "threshold": 0.45, "loss_decode": loss(use_sigmoid=True)},
    "joined_stages": {"in_channels": [8, 4], "in_index": [1, 2], "input_transform": "resize_concat"},
    **({"ohem_loss": {"loss_decode": loss("OhemCrossEntropy", thres=0.3, min_kept=200)}} if IS_NEWER else {}),
}
MODELS = HEADS | {name: segmentor(UNET, head("FCNHead", 4) | options) for name, options in ON_UNET.items()}
MODELS["deconv"] = segmentor(
    UNET | {"upsample_cfg": {"type": "DeconvModule"}, "strides": (1, 2, 2)}, head("FCNHead", 4)
)
MODELS["mobilenet"] = segmentor(
    MOBILENET | {"dilations": (1, 1, 1, 2, 2, 4, 4)}, head("FCNHead", 80, norm_cfg={"type": "GN", "num_groups": 2})
)


def datasets(data, pads):
    """Training's images of two shapes are padded to one, and validation's are scored at their own size."""
    load, masks = {"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}
    if IS_NEWER:
        resize, pack = {"type": "Resize", "scale": (48, 40), "keep_ratio": False}, {"type": "PackSegInputs"}
        train, val = [load, masks, resize | {"keep_ratio": pads}, pack], [load, resize, masks, pack]
    else:
        resize, normalize = (
            {"type": "Resize", "img_scale": (48, 40), "keep_ratio": pads},
            {"type": "Normalize", **COLOURS},
        )
        train = [load, masks, resize, {"type": "RandomFlip", "prob": 0.0}, normalize]
        train += [{"type": "Pad", "size": (48, 48), "pad_val": 0, "seg_pad_val": 255}] * pads
        train += [{"type": "DefaultFormatBundle"}, {"type": "Collect", "keys": ["img", "gt_semantic_seg"]}]
        steps = [{"type": "Resize", "keep_ratio": False}, {"type": "RandomFlip"}, normalize]
        steps += [{"type": "ImageToTensor", "keys": ["img"]}, {"type": "Collect", "keys": ["img"]}]
        val = [load, {"type": "MultiScaleFlipAug", "img_scale": (48, 40), "flip": False, "transforms": steps}]
    return [files_of("mmseg", data, split) | {"pipeline": steps} for split, steps in (("train", train), ("val", val))]


def recipe_of(name, data):
    # MMSegmentation 1.2 looks up a class weight for the ignored label too, and fails.
    pads = name != "class_weights"
    model, (train, val) = copy.deepcopy(MODELS[name]), datasets(data, pads)
    optimizer, metrics = (
        {"type": "SGD", "lr": 0.004, "momentum": 0.9, "weight_decay": 5e-4},
        ["mIoU", "mDice", "mFscore"],
    )
    if name == "one_logit":
        replace(
            [train, val],
            classes=("none", "thing"),
            palette=[[0, 0, 0], [9, 9, 9]],
            seg_map_path=f"{data}/binary_masks",
            ann_dir=f"{data}/binary_masks",
        )
    if not IS_NEWER:
        loaders = {"samples_per_gpu": 4, "workers_per_gpu": 0, "persistent_workers": False}
        return {
            "model": model,
            "data": loaders | {"train": train, "val": val, "test": val, "train_dataloader": {"shuffle": False}},
            "optimizer": optimizer,
            "optimizer_config": {},
            "lr_config": {"policy": "poly", "power": 0.9, "min_lr": 1e-4, "by_epoch": False},
            "runner": {"type": "IterBasedRunner", "max_iters": 10},
            "evaluation": {"interval": 5, "metric": metrics, "pre_eval": True},
            "checkpoint_config": {"by_epoch": False, "interval": 5},
            "log_config": {"interval": 2, "hooks": [{"type": "TextLoggerHook", "by_epoch": False}]},
            **{"log_level": "INFO", "resume_from": None, "workflow": [("train", 1)], "load_from": "first.pth"},
        }
    size = (48, 48) if pads else (40, 48)
    model["data_preprocessor"] = {"type": "SegDataPreProcessor", "bgr_to_rgb": True, "size": size, **COLOURS}
    return {
        "default_scope": "mmseg",
        "model": model,
        "train_dataloader": {"batch_size": 4, "dataset": train, "sampler": {"type": "InfiniteSampler", "seed": 5}},
        "val_dataloader": {"batch_size": 2, "dataset": val, "sampler": {"type": "DefaultSampler", "shuffle": False}},
        "val_evaluator": {"type": "IoUMetric", "iou_metrics": metrics},
        "optim_wrapper": {"type": "OptimWrapper", "optimizer": optimizer},
        "param_scheduler": {"type": "PolyLR", "power": 0.9, "eta_min": 1e-4, "by_epoch": False},
        "train_cfg": {"type": "IterBasedTrainLoop", "max_iters": 10, "val_interval": 5},
        "default_hooks": {"checkpoint": {"type": "CheckpointHook", "by_epoch": False, "interval": 5}},
        **{"val_cfg": {}, "load_from": "first.pth"},
    }


def moved_by(folder):
    first, last = torch.load("first.pth")["state_dict"], weights_in(folder)
    return max((first[name] - last[name]).abs().max() for name in last if name.endswith("weight"))


def assert_same_means(one, other):
    """Weights that differ by rounding turn a few pixels, which shows in the scores of a rare class."""
    for first, second in zip(runs.scores_in(one), runs.scores_in(other), strict=True):
        assert first.keys() == second.keys()
        print(f"mIoU differs by {abs(first['mIoU'] - second['mIoU']):.1g}")
        for key in "aAcc", "mIoU", "mDice":
            assert first[key] == pytest.approx(second[key], abs=3 * LAST_DIGIT)


def prepare(name, data):
    runs.import_toolbox("mmseg")
    config = recipe_of(name, data)
    runs.write_first_weights("mmseg", config["model"], "first.pth")
    return write_recipe(config, "recipe.py")


@pytest.mark.parametrize("name", MODELS)
def test_it_ends_on_upstreams_weights_and_scores(name, data, monkeypatch):
    recipe = prepare(name, data)
    if name == "ohem_loss":  # Upstream's does not take the keywords that these heads pass.
        from mmseg.models import OhemCrossEntropy

        forward = OhemCrossEntropy.forward
        monkeypatch.setattr(OhemCrossEntropy, "forward", lambda *arguments, **_: forward(*arguments))
    runs.train_upstream("mmseg", recipe, "theirs")
    without_python("train", recipe, "--work-dir", "ours")
    difference = largest_difference(weights_in("ours"), weights_in("theirs"))
    print(f"\n{name}: {difference:.1e} from upstream")
    assert difference < 1e-4
    assert moved_by("ours") > 1e-3
    assert_same_means("ours", "theirs")
    tested = json.loads(without_python("test", recipe, "theirs/iter_10.pth", "--json"))
    theirs = runs.scores_in("theirs")[-1]
    assert {key: tested[key] for key in theirs} == pytest.approx(theirs, abs=LAST_DIGIT, nan_ok=True)


@pytest.mark.parametrize("name", HEADS)
def test_it_resumes_to_the_bit_and_two_ranks_give_one_processs_result(name, data):
    words = ["train", prepare(name, data), "--seed", 3, "--work-dir"]
    without_python(*words, "whole")
    without_python(*words, "resumed", "--resume-from", "whole/iter_5.pth")
    assert largest_difference(weights_in("resumed"), weights_in("whole")) == 0
    halved = f"{'train_dataloader.batch_size' if IS_NEWER else 'data.samples_per_gpu'}=2"
    without_python(*words, "ranks", "--nproc", 2, "--cfg-options", halved)
    difference = largest_difference(weights_in("ranks"), weights_in("whole"))
    print(f"\n{name}: {difference:.1e} on two ranks")
    assert difference < 1e-4
    assert_same_means("ranks", "whole")
