"""Small forms of the recipes that the toolboxes ship: their own configs, narrowed, on generated data."""

import copy
import importlib.util
from pathlib import Path

from generated_data import IS_NEWER, dicts_in, files_of, replace, without_pretrained

from hookline import _C

WIDTHS = [8, 16, 32, 64]
# The toolbox, and its config for mmcv 1.x and for mmengine.
SHIPPED = {
    "fcn": ("mmseg", "fcn/fcn_r18-d8_512x1024_80k_cityscapes", "fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024"),
    "deeplabv3plus": (
        "mmseg",
        "deeplabv3plus/deeplabv3plus_r18-d8_512x1024_80k_cityscapes",
        "deeplabv3plus/deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024",
    ),
    "segformer": (
        "mmseg",
        "segformer/segformer_mit-b0_512x512_160k_ade20k",
        "segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512",
    ),
    "retinanet": ("mmdet", "retinanet/retinanet_r18_fpn_1x_coco", "retinanet/retinanet_r18_fpn_1x_coco"),
    "faster_rcnn": ("mmdet", "faster_rcnn/faster_rcnn_r50_fpn_1x_coco", "faster_rcnn/faster-rcnn_r50_fpn_1x_coco"),
    "mask_rcnn": ("mmdet", "mask_rcnn/mask_rcnn_r50_fpn_1x_coco", "mask_rcnn/mask-rcnn_r50_fpn_1x_coco"),
    "yolox": ("mmdet", "yolox/yolox_s_8x8_300e_coco", "yolox/yolox_s_8xb8-300e_coco"),
    "detr": ("mmdet", "detr/detr_r50_8x2_150e_coco", "detr/detr_r50_8xb2-150e_coco"),
    "convnext": ("mmpretrain" if IS_NEWER else "mmcls", *["convnext/convnext-tiny_32xb128_in1k"] * 2),
    "moco": (
        "mmpretrain" if IS_NEWER else "easycv",
        "selfsup/mocov2/mocov2_rn50_8xb32_200e_jpg",
        "mocov2/mocov2_resnet50_8xb32-coslr-200e_in1k",
    ),
    "mae": (
        "mmpretrain" if IS_NEWER else "easycv",
        "selfsup/mae/mae_vit_base_patch16_8xb64_400e",
        "mae/mae_vit-base-p16_8xb512-amp-coslr-300e_in1k",
    ),
    "dino": ("easycv", "selfsup/dino/dino_deit_small_p16_8xb32_100e_jpg", None),
    "project": ("mmpretrain" if IS_NEWER else "mmcls", "resnet/resnet18_8xb32_in1k", "resnet/resnet18_8xb32_in1k"),
}
NAMES = [name for name, files in SHIPPED.items() if files[1 + IS_NEWER]]


def package_folder(toolbox):
    root = Path(importlib.util.find_spec(toolbox).origin).parent
    return root if toolbox == "easycv" else root / ".mim"


def narrow_model(name, model):
    without_pretrained(model)
    backbone = model["backbone"]
    if "ResNet" in backbone["type"] and name != "moco":
        backbone.update(depth=18, base_channels=8, stem_channels=8)
    if name in ("fcn", "deeplabv3plus"):
        model["decode_head"].update(in_channels=64, channels=16)
        model["auxiliary_head"].update(in_channels=32, channels=8)
        replace(model, c1_in_channels=8, c1_channels=4, dilations=lambda given: tuple(min(each, 4) for each in given))
    elif name == "segformer":
        backbone.update(embed_dims=8, num_layers=[1, 1, 1, 1])
        model["decode_head"].update(in_channels=[8, 16, 40, 64], channels=16)
    elif name == "yolox":
        replace(model, widen_factor=0.125, feat_channels=32, random_size_interval=2, interval=2, score_thr=1e-5)
        model["neck"].update(in_channels=[32, 64, 128], out_channels=32)
        model["bbox_head"]["in_channels"] = 32
        replace(model, input_size=(64, 64), random_size_range=(64, 96) if IS_NEWER else (2, 3))
    elif name == "detr":
        for layer in (each for each in dicts_in(model) if "attn_cfgs" in each):
            layer["ffn_cfgs"] = {"type": "FFN", "embed_dims": 32}
        replace(
            model, embed_dims=32, num_feats=16, feedforward_channels=32, num_layers=2, out_channels=32, max_per_img=9
        )
        (model if IS_NEWER else model["bbox_head"])["num_queries" if IS_NEWER else "num_query"] = 10
        (model["neck"] if IS_NEWER else model["bbox_head"])["in_channels"] = [64] if IS_NEWER else 64
    elif SHIPPED[name][0] == "mmdet":
        replace(model, in_channels=16, out_channels=16, feat_channels=16, fc_out_channels=32, conv_out_channels=16)
        replace(model, stacked_convs=1, num_convs=1, num=32, nms_pre=50, max_per_img=20, score_thr=0.001)
        model["neck"]["in_channels"] = WIDTHS
    elif name == "convnext":
        backbone["arch"] = {"depths": [1, 1, 2, 1], "channels": WIDTHS}
        model["head"]["in_channels"] = 64
    elif name == "moco":
        backbone["depth"] = 18
        backbone.update({"base_channels": 8, "stem_channels": 8} if IS_NEWER else {"original_inplanes": 8})
        model["neck"].update(in_channels=64, hid_channels=16, out_channels=8)
        model.update(queue_len=16, feat_dim=8)
    elif name == "mae" and IS_NEWER:
        arch = {"embed_dims": 32, "num_layers": 2, "num_heads": 2, "feedforward_channels": 32}
        backbone.update(arch=arch, img_size=64)
        model["neck"].update(num_patches=16, embed_dim=32, decoder_embed_dim=32, decoder_depth=1)
    elif name == "mae":
        backbone.update(img_size=64, embed_dim=32, depth=2, num_heads=2)
        model["neck"].update(embed_dim=32, decoder_embed_dim=32, decoder_depth=1)
    elif name == "dino":
        backbone["model_name"] = "dynamic_deit_tiny_p16"
        model["neck"].update(in_dim=192, out_dim=32, hidden_dim=16, bottleneck_dim=8)
        model["config"].update(out_dim=32, local_crops_number=2, epochs=3)
    elif name == "project":
        model["head"] = {"type": "MarginHead", "in_channels": 64, "num_classes": 2}
    replace(model, num_classes=3 if SHIPPED[name][0] == "mmseg" else 2, topk=(1,))
    replace(model.get("data_preprocessor"), size=(64, 64))


def shrink_pipeline(steps, toolbox, salt):
    def small(size):
        if isinstance(size, int):
            return 32 if size < 100 else 64
        return [small(each) for each in size[:2]] if isinstance(size[0], list | tuple) else (80, 64)[: len(size)]

    for step in dicts_in(steps):
        is_square = step.get("type") in ("Mosaic", "MixUp", "RandomCrop") or ("mmseg" not in toolbox and "size" in step)
        for key in step.keys() & {"img_scale", "scale", "scales", "crop_size", "size"}:
            is_fraction = isinstance(step[key], list | tuple) and isinstance(step[key][0], float)
            if step[key] and not is_fraction:
                step[key] = (64, 64) if is_square and not isinstance(step[key], int) else small(step[key])
    replace(steps, border=(-32, -32), reduce_zero_label=False, kernel_size=3)
    if salt is not None:
        steps.insert(int(steps[0]["type"].startswith("LoadImage")), {"type": "Reseed", "salt": salt})


def on_generated_data(dataset, toolbox, data, split):
    if "dataset" in dataset:
        return dataset | {"dataset": on_generated_data(dataset["dataset"], toolbox, data, split)}
    kept = ("type", "num_views", "pipelines", "pipeline") if toolbox == "easycv" else ("pipeline", "test_mode")
    return {key: dataset[key] for key in kept if key in dataset} | files_of(toolbox, data, split)


def shorten(config, by_iter):
    """To 3 epochs or 10 iterations, with a checkpoint in the middle of an epoch."""
    if IS_NEWER:
        length = {"max_iters": 10, "val_interval": 5} if by_iter else {"max_epochs": 3, "val_interval": 2}
        config["train_cfg"].update(length)
        schedulers = config["param_scheduler"]
        schedulers = schedulers if isinstance(schedulers, list) else [schedulers]
        for place, scheduler in enumerate(schedulers):
            is_warmup = "Linear" in scheduler["type"] or "Warmup" in scheduler["type"]
            unit = 1 if scheduler.get("by_epoch", True) else 3
            last = 10 if by_iter else 3
            begin = 0 if is_warmup or not scheduler.get("begin") else place * unit
            scheduler.update(begin=begin, end=unit if is_warmup else 2 if len(schedulers) == 3 and place == 1 else last)
            replace(scheduler, milestones=[2], T_max=2, start_factor=0.1)
        config["default_hooks"]["checkpoint"] = {
            "type": "CheckpointHook",
            "interval": 5 if by_iter else 1,
            "by_epoch": not by_iter,
        }
        config["default_hooks"]["logger"]["interval"] = 2
        config["randomness"] = {"seed": 3}
        config.pop("tta_model", None)
    else:
        if "runner" in config:
            replace(config["runner"], max_iters=10, max_epochs=3)
        replace(config, total_epochs=3, warmup_iters=1 if config["lr_config"].get("warmup_by_epoch") else 3)
        replace(config["lr_config"], step=[2], warmup_ratio=lambda ratio: max(ratio, 0.1))
        config["checkpoint_config"] = {"interval": 5 if by_iter else 1, "by_epoch": not by_iter}
        config["log_config"] = {"interval": 2, "hooks": [{"type": "TextLoggerHook", "by_epoch": not by_iter}]}
        replace(config.get("evaluation"), interval=5 if by_iter else 2)
    replace(config, num_last_epochs=1, dynamic_intervals=[(3, 1)], total_iter=4)


def small_recipe(name, data, reseeds=True, workers=1):
    """`reseeds` makes each image's augmentation the same wherever it is drawn."""
    toolbox, *files = SHIPPED[name]
    config = _C.Config.load(package_folder(toolbox) / f"configs/{files[IS_NEWER]}.py").values()
    narrow_model(name, config["model"])
    replace(config.get("data_preprocessor"), size=(64, 64), num_classes=2)
    for split in "train", "val":
        owner, key = (config.get(f"{split}_dataloader"), "dataset") if IS_NEWER else (config["data"], split)
        if not owner or key not in owner:
            continue
        owner[key] = dataset = on_generated_data(owner[key], toolbox, data, split)
        lists = [each["pipeline"] for each in dicts_in(dataset) if "pipeline" in each] + dataset.get("pipelines", [])
        for salt, steps in enumerate(lists):
            is_first = steps is lists[-1] or "pipelines" in dataset
            shrink_pipeline(steps, toolbox, salt if reseeds and split == "train" and is_first else None)
        replace(dataset, num_views=lambda views: [1, 1, 2] if name == "dino" else views)
    loaders = [config.get(key) for key in ("train_dataloader", "val_dataloader", "data")]
    replace(loaders, samples_per_gpu=2, imgs_per_gpu=2, batch_size=lambda size: min(size, 2))
    replace(loaders, workers_per_gpu=workers, num_workers=workers, persistent_workers=lambda on: on and workers > 0)
    replace(config.get("val_evaluator"), ann_file=f"{data}/val.json", topk=(1,))
    if IS_NEWER and config.get("val_dataloader"):
        config.update({f"test_{key}": copy.deepcopy(config[f"val_{key}"]) for key in ("dataloader", "evaluator")})
    elif "val" in config.get("data", {}):
        config["data"]["test"] = copy.deepcopy(config["data"]["val"])
    if toolbox == "mmcls":
        config["evaluation"] = {"interval": 1, "metric": "accuracy", "metric_options": {"topk": (1,)}}
    replace(config.get("optim_wrapper"), type=lambda kind: kind.removeprefix("Amp"))
    config.get("optim_wrapper", {}).pop("loss_scale", None)
    shorten(config, by_iter=toolbox == "mmseg")
    if name in ("fcn", "deeplabv3plus"):
        config["hosted"] = True  # They are built in too.
    if name == "yolox":
        replace(loaders, img_scale=(64, 64), scale=(64, 64))
    if name == "project":
        use_own_classes(config)
    return config


def use_own_classes(config):
    config["custom_imports"] = {"imports": ["my_project"]}
    config["custom_hooks"] = [{"type": "MarginHook", "growth": 0.1}]
    for dataset in [each for each in dicts_in(config) if each.get("type") == "CustomDataset"]:
        dataset["type"] = "MyImages"
        dataset["pipeline"].insert(1, {"type": "Darken"})
    if IS_NEWER:
        config["val_evaluator"] = config["test_evaluator"] = [config["val_evaluator"], {"type": "Confidence"}]


def write_recipe(config, file):
    Path(file).write_text("".join(f"{key} = {value!r}\n" for key, value in config.items()))
    return str(file)
