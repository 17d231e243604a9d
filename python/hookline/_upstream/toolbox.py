"""Which package a recipe is for, and how to install it."""

import functools
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

# By the name that is imported, in each generation.
OLDER = {
    "mmcv": "'mmcv<2'",
    "mmcls": "'mmcls<1'",
    "mmseg": "'mmsegmentation<1'",
    "mmdet": "'mmdet<3'",
    "mmpose": "'mmpose<1'",
    "mmaction": "'mmaction2<1'",
    "mmselfsup": "'mmselfsup<1'",
    "mmocr": "'mmocr<1'",
    "mmrotate": "'mmrotate<1'",
    "mmdet3d": "'mmdet3d<1.1'",
    "easycv": "pai-easycv",
}
NEWER = {
    "mmengine": "mmengine",
    "mmcv": "'mmcv-lite<2.2'",
    "mmpretrain": "mmpretrain",
    "mmseg": "'mmsegmentation>=1'",
    "mmdet": "'mmdet>=3'",
    "mmpose": "'mmpose>=1'",
    "mmaction": "'mmaction2>=1'",
    "mmocr": "'mmocr>=1'",
    "mmyolo": "mmyolo",
}
OTHERS = {"cv2": "opencv-python", "sklearn": "scikit-learn", "skimage": "scikit-image", "nuscenes": "nuscenes-devkit"}
# The built-in models, datasets and metrics are these packages'.
CLASSIFYING = ("mmcls", "mmpretrain", "easycv")
# For a package that is not installed, and so cannot be asked.
BY_PART = {
    "decode_head": "mmseg",
    "bbox_head": "mmdet",
    "rpn_head": "mmdet",
    "roi_head": "mmdet",
    "panoptic_head": "mmdet",
    "mask_head": "mmdet",
    "keypoint_head": "mmpose",
    "cls_head": "mmaction",
}


def packages_of(dialect: str) -> dict[str, str]:
    return NEWER if dialect == "mmengine" else OLDER


def pip_line(dialect: str, *modules: str) -> str:
    known = packages_of(dialect) | OTHERS
    return "pip install " + " ".join(known.get(module, module) for module in modules)


def is_installed(module: str) -> bool:
    return module in sys.modules or importlib.util.find_spec(module) is not None


@functools.cache
def _model_classes(package: str) -> frozenset[str]:
    """From its source, since an import takes seconds and fills registries that the toolboxes share."""
    spec = importlib.util.find_spec(package)
    files = (Path(spec.origin).parent / "models").rglob("*.py") if spec and spec.origin else ()
    return frozenset(
        name.decode() for file in files for name in re.findall(rb"^class (\w+)", file.read_bytes(), re.MULTILINE)
    )


def _has_registered(package: str, name: str) -> bool:
    """`custom_imports` may have added a model to it."""
    modules = (sys.modules.get(f"{package}.{part}") for part in ("registry", "models.builder"))
    tables = (getattr(each, "_module_dict", ()) for module in modules if module for each in vars(module).values())
    return any(name in table for table in tables)


def find_toolbox(config: dict[str, Any], dialect: str) -> str | None:
    """None for a recipe that needs no more than mmcv or mmengine."""
    model = config["model"] if isinstance(config.get("model"), dict) else {}
    name = str(model.get("type"))
    if dialect == "mmengine" and (scope := config.get("default_scope") or model.get("_scope_")):
        return None if scope == "mmengine" else str(scope)
    if config.get("mmlab_modules"):  # EasyCV then takes its model from MMDetection.
        return "easycv"
    likely = [BY_PART[key] for key in model if key in BY_PART]
    if name == "ImageClassifier":
        likely.append("mmpretrain" if dialect == "mmengine" else "mmcls")
    if dialect == "easycv" and ("eval_pipelines" in config or "samples_per_gpu" not in (config.get("data") or {})):
        likely.insert(0, "easycv")
    others = [package for package in packages_of(dialect) if package not in ("mmcv", "mmengine", "easycv")]
    for package in (*likely, *others):
        if _has_registered(package, name) or name in _model_classes(package):
            return package
    return likely[0] if likely else None
