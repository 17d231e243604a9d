"""A first step that seeds a pipeline by its image, so that random augmentation is the same under any loader."""

import importlib
import random
import zlib

import mmcv
import numpy as np
import torch


class Reseed:
    def __init__(self, salt=0):
        self.salt = salt

    def __call__(self, results):
        seed = zlib.crc32(np.asarray(results["img"]).tobytes(), self.salt)
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        return results


def register(toolbox):
    is_older = mmcv.__version__.startswith("1.")
    home = importlib.import_module(f"{toolbox}.datasets.builder" if is_older else "mmengine.registry")
    if toolbox == "easycv":
        home = importlib.import_module("easycv.datasets.registry")
    registry = home.PIPELINES if is_older else home.TRANSFORMS
    if registry.get("Reseed") is None:
        registry.register_module()(Reseed)
