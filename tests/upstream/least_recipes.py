"""The least that `hookline check` accepts: a recipe for each toolbox, and the options of each type."""

import fnmatch

from signatures import REQUIRED
from small_recipes import IS_NEWER

STEP = {"type": "CenterCrop", "crop_size": 8}
BY_NAME = {
    **dict.fromkeys(["depth"], 50),
    **dict.fromkeys(["in_channels", "channels", "c1_in_channels", "c1_channels", "input_features"], 8),
    **dict.fromkeys(["num_classes", "times", "num_policies", "magnitude_level", "bits", "bit", "threshold"], 2),
    **dict.fromkeys(["size", "crop_size", "scale", "degree", "degrees", "padding", "step", "step_size"], 8),
    **dict.fromkeys(["num_last_epochs", "sharpness_factor", "shape", "angle", "thr", "radius", "patience"], 2),
    **dict.fromkeys(["prob", "gamma", "lr", "max_lr", "eta_max", "oversample_thr", "magnitude", "alpha"], 0.5),
    **dict.fromkeys(["label_smooth_val", "min_lr"], 0.1),
    **dict.fromkeys(["data_root", "data_prefix", "img_dir", "ann_file", "list_file", "root", "split"], "train"),
    **dict.fromkeys(["image_class_labels_file", "train_test_split_file"], "list.txt"),
    **{key: [1, 2, 3] for key in ["mean", "std", "eigval"]},
    **{key: [8] for key in ["milestones", "periods", "mid_channels"]},
    "eigvec": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "scales": [[8, 8]],
    "keys": ["img"],
    "order": [2, 0, 1],
    "kernel_size": 3,
    "monitor": "accuracy",
    "param_name": "lr",
    "policies": "imagenet",
    "pipeline": [],
    "transforms": [{"type": "ColorJitter"}],
}
# What a type needs though it has a default, or needs otherwise than its namesakes.
BY_TYPE = {
    "*ResNe*": {"depth": 50},
    "*VisionTransformer DeiT3": {"out_type": "avg_featmap"},
    "SGD LARS": {"momentum": 0.5},
    "*UpdaterHook*": {"warmup": "linear", "warmup_iters": 2},
    "M[Ll]flow*": {"tracking_uri": "http://localhost"},
    "VGG": {"depth": 11},
    "UPerHead": {"in_channels": [8, 8], "in_index": [0, 1]},
    "*Head": {"num_classes": 2},
    "Brightness Contrast ColorTransform Sharpness Shear Translate SolarizeAdd": {"magnitude": 0.5},
    "Rotate": {"angle": 2},
    "Solarize": {"thr": 2},
    "Posterize": {"bits": 2},
    "Cutout": {"shape": 2},
    "GaussianBlur": {"radius": 2},
    "RandAugment": {"policies": "timm_increasing"},
    "Resize": {"scale": 8, "img_scale": [8, 8]},
    "RandomResize": {"ratio_range": [1, 2]},
    "MultiScaleFlipAug": {"img_scale": [8, 8], "transforms": [{"type": "Resize"}]},
    "*Annealing*UpdaterHook CosineRestartLr* YOLOXLr*": {"min_lr": 0.1, "min_momentum": 0.1},
    "CosineRestart*": {"eta_min": 0},
    "OneCycle*": {"eta_max": 0.1, "by_epoch": False},
    "EpochBased*": {"max_epochs": 2},
    "IterBased*": {"max_iters": 2},
    "LARS": {"lr": 0.5},
    "CIFAR* *MNIST ImageNet* CustomDataset MultiLabelDataset": {"data_root": "train", "pipeline": []},
    "MultiLabelDataset": {"ann_file": "list.txt"},
    "OHEMPixelSampler": {"type": "OHEMPixelSampler"},
}


def least_dataset(toolbox):
    if toolbox == "easycv":
        source = {"type": "ClsSourceImageList", "list_file": "list.txt"}
        return {"type": "ClsDataset", "data_source": source, "pipeline": [{"type": "ColorJitter"}]}
    if toolbox == "mmseg":
        folders = {"data_prefix": {"img_path": "train"}} if IS_NEWER else {"img_dir": "train"}
        return {"type": "CityscapesDataset", **folders, "pipeline": [{"type": "PhotoMetricDistortion"}]}
    return {"type": "CustomDataset", "data_prefix": "train", "pipeline": [dict(STEP)]}


def least_model(toolbox):
    backbone, head = {"type": "ResNet", "depth": 18}, {"in_channels": 8, "num_classes": 2}
    if toolbox == "mmseg":
        return {
            "type": "EncoderDecoder",
            "backbone": backbone,
            "decode_head": {"type": "FCNHead", "channels": 8, **head},
        }
    if toolbox == "easycv":
        backbone["out_indices"] = [4]
        return {"type": "Classification", "backbone": backbone, "head": {"type": "ClsHead"}, "pretrained": False}
    return {"type": "ImageClassifier", "backbone": backbone, "head": {"type": "LinearClsHead", **head}}


def least_recipe(toolbox, signature):
    recipe = {"model": least_model(toolbox), "custom_hooks": [{"type": "EmptyCacheHook"}]}
    train, val, optimizer = least_dataset(toolbox), least_dataset(toolbox), {"type": "SGD", "momentum": 0.5}
    if toolbox == "easycv" and signature.name in ("Normalize", "RandomErasing"):
        train["pipeline"].insert(0, {"type": "ToTensor"})
    if IS_NEWER:
        return recipe | {
            "train_dataloader": {"batch_size": 2, "dataset": train},
            "val_dataloader": {"batch_size": 2, "dataset": val},
            "val_evaluator": {"type": "IoUMetric" if toolbox == "mmseg" else "Accuracy"},
            "optim_wrapper": {"optimizer": optimizer},
            "train_cfg": {"max_epochs": 2},
            "visualizer": {"vis_backends": [{"type": "LocalVisBackend"}]},
        }
    if toolbox == "easycv":
        recipe |= {"eval_pipelines": [{"evaluators": [{"type": "ClsEvaluator"}]}], "total_epochs": 2}
    else:
        recipe["runner"] = {"type": "EpochBasedRunner", "max_epochs": 2}
    return recipe | {
        "data": {"imgs_per_gpu" if toolbox == "easycv" else "samples_per_gpu": 2, "train": train, "val": val},
        "optimizer": optimizer,
        "log_config": {"hooks": [{"type": "TextLoggerHook"}]},
    }


def least_options(toolbox, signature):
    dataset = least_dataset(toolbox)
    by_name = BY_NAME | {"dataset": dataset, "datasets": [dataset], "data_source": dataset.get("data_source")}
    parameters = signature.parameters if signature.fixed else {}
    options = {name: by_name[name] for name, default in parameters.items() if default is REQUIRED and name in by_name}
    for patterns, needed in BY_TYPE.items():
        if any(fnmatch.fnmatchcase(signature.name, pattern) for pattern in patterns.split()):
            options |= {name: value for name, value in needed.items() if name in parameters or name == "type"}
    if toolbox == "easycv" and signature.name.startswith("ResNe"):
        options["out_indices"] = [4]
    if signature.name == "MlflowLoggerHook":  # mmcv's goes by a variable of the environment.
        options["tracking_uri"] = "http://localhost"
    return options
