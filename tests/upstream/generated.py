"""Images of rectangles, annotated for classification, segmentation and detection."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ("red", "green")
COUNTS = {"train": 8, "val": 5}


def write_data(folder, sides=(64, 80)):
    """`images/`, `masks/`, and for each split a list with labels, one without, one of stems, and COCO's JSON."""
    folder, chance = Path(folder), np.random.default_rng(0)
    for name in "images", "masks":
        (folder / name).mkdir(parents=True)
    for split, count in COUNTS.items():
        images, boxes = [], []
        for index in range(count):
            height, width = sides if index % 3 else sides[::-1]
            picture, mask = chance.integers(0, 80, (height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
            for label in (index % 2, int(chance.integers(2))):
                w, h = (int(chance.integers(side // 3, 2 * side // 3)) for side in (width, height))
                x, y = int(chance.integers(width - w)), int(chance.integers(height - h))
                picture[y : y + h, x : x + w, label], mask[y : y + h, x : x + w] = 230, label + 1
                outline = [x, y, x + w, y, x + w, y + h, x, y + h]
                box = {"bbox": [x, y, w, h], "area": w * h, "iscrowd": 0, "segmentation": [outline]}
                boxes.append(box | {"id": len(boxes) + 1, "image_id": index, "category_id": label + 1})
            Image.fromarray(picture).save(folder / f"images/{split}{index}.png")
            Image.fromarray(mask).save(folder / f"masks/{split}{index}.png")
            images.append({"id": index, "file_name": f"{split}{index}.png", "width": width, "height": height})
        for name, line in ("", "{}{}.png {}"), ("_files", "{}{}.png"), ("_stems", "{}{}"):
            lines = (line.format(split, index, index % 2) + "\n" for index in range(count))
            (folder / f"{split}{name}.txt").write_text("".join(lines))
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
        coco = {"info": {}, "images": images, "annotations": boxes, "categories": categories}
        (folder / f"{split}.json").write_text(json.dumps(coco))
