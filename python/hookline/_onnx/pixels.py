"""What a test pipeline does to a pixel's colour, found by giving it images of one colour."""

import importlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from hookline.errors import ConfigError

BLACK, PRIMARIES, MIXED = (0, 0, 0), ((255, 0, 0), (0, 255, 0), (0, 0, 255)), (40, 200, 110)


class Pixels:
    """So the order of the channels and the normalisation need not be read from each dialect's steps."""

    def __init__(self, load: Callable[[str], Tensor]) -> None:
        with tempfile.TemporaryDirectory() as scratch:

            def flat(colour: tuple[int, int, int], size: tuple[int, int] = (256, 256)) -> Tensor:
                importlib.import_module("PIL.Image").new("RGB", size, colour).save(file := Path(scratch, "flat.png"))
                return load(str(file)).float()

            def centre(colour: tuple[int, int, int]) -> Tensor:
                image = flat(colour)[0]
                return image[:, image.shape[1] // 2, image.shape[2] // 2]

            shape, other = flat(BLACK).shape, flat(BLACK, (416, 320)).shape
            if len(shape) != 4 or shape[1] not in (1, 3):
                raise ConfigError(
                    f"the test pipeline gives {list(shape[1:])}; an export needs one image, channels first"
                )
            self._bias = centre(BLACK)
            self._weight = torch.stack([centre(colour) - self._bias for colour in PRIMARIES], 1) / 255
            mixed = centre(MIXED)
        self.size = (shape[2], shape[3]) if shape == other else None
        """The height and the width, if the pipeline makes all images one size."""
        # Grey is rounded to a level.
        if (self._weight @ torch.tensor(MIXED).float() + self._bias - mixed).abs().max() > 2 * self._weight.abs().max():
            raise ConfigError("the test pipeline changes colours by more than a normalisation; leave those steps out")

    def normalized(self, images: Tensor) -> Tensor:
        """From bytes in RGB to what the pipeline gives."""
        return torch.nn.functional.conv2d(images.float(), self._weight[:, :, None, None], self._bias)

    def restored(self, inputs: Tensor) -> Tensor | None:
        """The way back, if there are bytes that give just these inputs."""
        centred = inputs - self._bias[:, None, None]
        if len(self._weight) == 1:
            levels = (centred / self._weight.sum()).expand(-1, 3, -1, -1)
        else:
            levels = torch.einsum("ij,njhw->nihw", self._weight.pinverse(), centred)
        images = levels.round().clamp(0, 255).to(torch.uint8).contiguous()
        return images if torch.allclose(self.normalized(images), inputs.float(), atol=1e-3) else None
