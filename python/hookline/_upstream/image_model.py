"""A hosted classifier or segmenter as a function of one tensor, for an export."""

from typing import Any

import torch
from torch import Tensor

from hookline._upstream.generation import Generation
from hookline._upstream.mmcv_runner import unwrapped
from hookline._upstream.toolbox import CLASSIFYING
from hookline.errors import ConfigError


class ImageModel:
    def __init__(self, generation: Generation) -> None:
        assert generation.model
        self._generation = generation
        self._module: Any = generation.model.module.eval()
        self._is_newer = generation.request["dialect"] == "mmengine"
        segments = hasattr(self._module, "encode_decode") and hasattr(self._module, "inference")
        if not segments and generation.toolbox not in CLASSIFYING:
            raise ConfigError("model: an export is of a classifier or a semantic segmenter; use MMDeploy for this one")
        self.task = "segmentation" if segments else "classification"
        self.gives_logits = segments and self._is_newer

    def load(self, file: str) -> Tensor:
        """What the model gets, after its data preprocessor."""
        batch = self._generation.batch_for_image(file)
        if self._is_newer:
            images = self._module.data_preprocessor(batch, False)["inputs"]
        else:
            images = unwrapped(batch, torch.device("cpu"))["img"]
        return torch.as_tensor(images[0] if isinstance(images, list) else images)

    def score(self, images: Tensor) -> Any:
        if self.task == "segmentation":
            size = tuple(images.shape[2:])
            metas = [dict.fromkeys(("ori_shape", "img_shape", "pad_shape"), size) | {"flip": False}] * len(images)
            return self._module.inference(images, metas, *([] if self._is_newer else [False]))
        if self._is_newer:
            # Each sample's scores are a view of the batch's, which a trace needs in one piece.
            return self._module(images, mode="predict")[0].pred_score._base
        if self._generation.toolbox == "easycv":
            return self._module(images, mode="test")["prob"]
        return self._module(images, return_loss=False, post_process=False)
