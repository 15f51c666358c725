"""Downscaled frames as features: no download, and no torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from lamaudit.core.arrays import Floats
from lamaudit.data.dataset import Image
from lamaudit.features.encoders.protocol import Loaded

SIDE = 16


def shrink(image: Image) -> Floats:
    """(16, 16, 3) the mean colour of each cell."""
    # In floating point, since rounding to 8 bits would erase small movements.
    bands = [band.convert("F") for band in PIL.Image.fromarray(image).split()]
    small = [np.asarray(band.resize((SIDE, SIDE), PIL.Image.Resampling.BOX)) for band in bands]
    return np.asarray(np.stack(small, axis=-1) / 255, np.float32)


@dataclass(frozen=True)
class PixelEncoder:
    """The mean colour, in 0..1, of each cell of a 16 x 16 grid: 768 numbers."""

    label: str = "pixels"
    identity: str = f"pixels-{SIDE}"
    clip_length: int = 1
    files: tuple[Path, ...] = ()
    cached_as: str = identity

    def load(self, device: str) -> Loaded:
        return Loaded(shrink, lambda clips: clips.reshape(len(clips), -1))
