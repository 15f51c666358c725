"""The makers' evaluation preprocessing: resize the short side, then crop the centre."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image

from lamaudit.core.arrays import Indices
from lamaudit.data.dataset import Image

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Taps = tuple[Indices, Indices]
"""Along one axis, the (2, n) pixels that each output pixel lies between, and their weights."""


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
        if self.resample == "linear":
            return _resize_linear(image, self._taps(image, 0, height), self._taps(image, 1, width))
        picture = PIL.Image.fromarray(image).resize((width, height), PIL.Image.Resampling.BICUBIC)
        top, left = (height - self.crop) // 2, (width - self.crop) // 2
        return np.asarray(picture)[top : top + self.crop, left : left + self.crop]

    def _taps(self, image: Image, axis: int, resized: int) -> Taps:
        size = image.shape[axis]
        kept = round((resized - self.crop) / 2) + np.arange(self.crop)
        place = ((kept + 0.5) * (size / resized) - 0.5).astype(np.float32)
        before = np.floor(place)
        weights = np.rint(np.stack([1 - (place - before), place - before]) * 2048).astype(np.int32)
        return np.clip(np.stack([before, before + 1]), 0, size - 1).astype(np.intp), weights


def _resize_linear(image: Image, rows: Taps, columns: Taps) -> Image:
    """Bilinear in 11-bit fixed point, truncating where OpenCV does.

    Floating point differs by one grey level at most, but that moves V-JEPA 2's features by 5%.
    """
    total = np.full((1, 1, 1), 2, np.int32)
    for row, row_weight in zip(*rows, strict=True):
        lines = image[row]
        left, right = (
            lines.take(column, axis=1) * weight[:, None]
            for column, weight in zip(*columns, strict=True)
        )
        total = total + ((((left + right) >> 4) * row_weight[:, None, None]) >> 16)
    return (total >> 2).astype(np.uint8)
