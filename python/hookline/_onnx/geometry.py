"""The resize and the crop that a test pipeline does, which are left to whoever runs the file."""

import re
from typing import Any

from hookline import _C
from hookline._upstream.units import typed_dicts

Json = dict[str, Any]

IN_THE_GRAPH = re.compile("Load|Normalize|Tensor|Pack|Collect|Format|Transpose|PIL|Numpy|Grayscale|Compose|Flip")
PILLOWS_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def sides_of(size: Any, is_width_first: bool) -> Json:
    first, second = (size, size) if isinstance(size, int) else (size[0], size[-1])
    return {"height": second, "width": first} if is_width_first else {"height": first, "width": second}


def resize_of(step: Json, dialect: str) -> Json | None:
    is_torchvision = dialect == "easycv" or step["type"].startswith("torchvision/")
    method = step.get("interpolation", "bilinear")
    how = {"interpolation": PILLOWS_FILTERS[method] if isinstance(method, int) else method}
    how["backend"] = step.get("backend", "pillow" if is_torchvision else "cv2")
    size = step.get("scale") or step.get("size") or step.get("img_scale")
    size = size[0] if isinstance(size, list | tuple) and len(size) == 1 else size
    if not size or "Random" in step["type"] or step.get("max_size"):
        return None
    if step["type"] == "ResizeEdge" or (is_torchvision and isinstance(size, int)):
        return {"edge": step.get("edge", "short"), "length": size} | how
    if not isinstance(size, int) and size[1] == -1:
        return {"edge": step.get("adaptive_side", "short"), "length": size[0]} | how
    sides = sides_of(size, "size" not in step)
    return ({"fit": sorted(sides.values())} if step.get("keep_ratio", "img_scale" in step) else sides) | how


def geometry_of(steps: list[Json], dialect: str) -> Json:
    facts: Json = {"pipeline": steps}
    scale: Json = {}
    for _, step in typed_dicts(steps, ""):
        kind = step["type"]
        if kind == "MultiScaleFlipAug":
            scale = {"img_scale": step.get("img_scale")}
        elif (
            re.search("Resize(Edge)?$", kind)
            and not facts.keys() & {"resize", "crop"}
            and (resize := resize_of(step | scale, dialect))
        ):
            facts["resize"] = resize
        elif (
            kind == "RandomChoiceResize" and len(step["scales"]) == 1
        ):  # MMSegmentation 0.x's, as the engine spells it.
            facts["resize"] = resize_of(step | {"type": "Resize", "scale": step["scales"][0]}, dialect)
        elif re.fullmatch("(.*/)?CenterCrop", kind) and not step.get("efficientnet_style"):
            facts["crop"] = sides_of(
                step.get("crop_size") or step["size"], dialect == "mmengine" and "crop_size" in step
            )
        elif not IN_THE_GRAPH.search(kind) and step.get("ratio_range") != [1, 1]:
            _C.log_warning(f"The step {kind} is not in the file, and only its metadata's `pipeline` tells of it")
    return facts
