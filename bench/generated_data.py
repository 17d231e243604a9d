"""Images of rectangles, annotated for classification, segmentation and detection, and how a recipe is put on them."""

import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Json = dict[str, Any]

IS_NEWER = importlib.util.find_spec("mmengine") is not None
CLASSES = ("red", "green")
TRAIN_IMAGES = 8


def write_data(folder: Path, sides: tuple[int, int] = (64, 80), val_images: int = 5) -> None:
    """`images/`, `masks/`, `binary_masks/`, and for each split lists of labels, files and stems, and COCO's JSON."""
    chance = np.random.default_rng(0)
    for name in "images", "masks", "binary_masks":
        (folder / name).mkdir(parents=True)
    for split, count in ("train", TRAIN_IMAGES), ("val", val_images):
        images: list[Json] = []
        boxes: list[Json] = []
        for index in range(count):
            height, width = sides if index % 3 else sides[::-1]
            picture, mask = chance.integers(0, 80, (height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
            for label in (index % 2, int(chance.integers(2))):
                w, h = (int(chance.integers(side // 3, 2 * side // 3)) for side in (width, height))
                x, y = int(chance.integers(width - w)), int(chance.integers(height - h))
                picture[y : y + h, x : x + w, label], mask[y : y + h, x : x + w] = 230, label + 1
                outline = [x, y, x + w, y, x + w, y + h, x, y + h]
                box: Json = {"bbox": [x, y, w, h], "area": w * h, "iscrowd": 0, "segmentation": [outline]}
                boxes.append(box | {"id": len(boxes) + 1, "image_id": index, "category_id": label + 1})
            Image.fromarray(picture).save(folder / f"images/{split}{index}.png")
            Image.fromarray(mask).save(folder / f"masks/{split}{index}.png")
            Image.fromarray(mask.clip(0, 1)).save(folder / f"binary_masks/{split}{index}.png")
            images.append({"id": index, "file_name": f"{split}{index}.png", "width": width, "height": height})
        for name, line in ("", "{}{}.png {}"), ("_files", "{}{}.png"), ("_stems", "{}{}"):
            lines = (line.format(split, index, index % 2) + "\n" for index in range(count))
            (folder / f"{split}{name}.txt").write_text("".join(lines))
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
        coco = {"info": {}, "images": images, "annotations": boxes, "categories": categories}
        (folder / f"{split}.json").write_text(json.dumps(coco))


def dicts_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
    for member in list(value.values()) if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from dicts_in(member)


def replace(value: Any, **changes: Any) -> None:
    """Each option that is there, at any depth: by a value, or by a function of it."""
    for options in dicts_in(value):
        for key in options.keys() & changes.keys():
            options[key] = changes[key](options[key]) if callable(changes[key]) else changes[key]


def without_pretrained(model: Json) -> None:
    for options in dicts_in(model):
        if "checkpoint" in repr(options.get("init_cfg")):
            del options["init_cfg"]
        if options.get("pretrained"):
            options["pretrained"] = None


def files_of(toolbox: str, data: Path, split: str) -> Json:
    """A dataset's options, but for its pipeline."""
    images, coco = f"{data}/images", f"{data}/{split}.json"
    if toolbox == "mmdet" and IS_NEWER:
        return {
            "type": "CocoDataset",
            "ann_file": coco,
            "data_prefix": {"img": images},
            "metainfo": {"classes": CLASSES},
        }
    if toolbox == "mmdet":
        return {"type": "CocoDataset", "ann_file": coco, "img_prefix": images, "classes": CLASSES}
    if toolbox == "mmseg":
        names = {"classes": ("none", *CLASSES), "palette": [[0, 0, 0], [255, 0, 0], [0, 255, 0]]}
        stems, masks = f"{data}/{split}_stems.txt", f"{data}/masks"
        if IS_NEWER:
            folders = {"img_path": images, "seg_map_path": masks}
            return {
                "type": "BaseSegDataset",
                "img_suffix": ".png",
                "ann_file": stems,
                "data_prefix": folders,
                "metainfo": names,
            }
        return {
            "type": "CustomDataset",
            "img_suffix": ".png",
            "split": stems,
            "img_dir": images,
            "ann_dir": masks,
            **names,
        }
    if toolbox == "easycv":
        return {"data_source": {"type": "SSLSourceImageList", "list_file": f"{data}/{split}_files.txt", "root": images}}
    return {"type": "CustomDataset", "ann_file": f"{data}/{split}.txt", "data_prefix": images, "classes": list(CLASSES)}
