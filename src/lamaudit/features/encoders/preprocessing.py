"""The makers' evaluation preprocessing: resize the short side, then crop the centre."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image

from lamaudit.data.dataset import Image

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """How frames become a network's input.

    Attributes:
        resample: ``bicubic`` is Pillow's, as in DINOv2's processor. ``linear`` is bilinear without
            antialiasing, as OpenCV does it in the video models' own evaluation code.
        mean: Subtracted from colours in 0..1, which are then divided by ``std``.
    """

    short_side: int
    crop: int
    resample: Literal["bicubic", "linear"]
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    def __call__(self, image: Image) -> Image:
        """One frame, resized and cropped, still in bytes."""
        height, width = (int(self.short_side * n / min(image.shape[:2])) for n in image.shape[:2])
        # The two sources also round an odd margin differently.
        if self.resample == "bicubic":
            picture = PIL.Image.fromarray(image)
            resized = np.asarray(picture.resize((width, height), PIL.Image.Resampling.BICUBIC))
            top, left = (height - self.crop) // 2, (width - self.crop) // 2
        else:
            resized = _resize_linear(image, height, width)
            top, left = round((height - self.crop) / 2), round((width - self.crop) / 2)
        return resized[top : top + self.crop, left : left + self.crop]


def _resize_linear(image: Image, height: int, width: int) -> Image:
    import torch

    colours = torch.from_numpy(image.astype(np.float32)).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(colours, (height, width), mode="bilinear")
    return resized[0].permute(1, 2, 0).round().to(torch.uint8).numpy()
