"""Changes of a picture that are no action: a distractor, a shaken camera and changing light.

Each takes uint8 frames shaped (..., height, width, 3), and returns new ones. Places and sizes are
shares of the frame, so that a nuisance is the same at any resolution.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import PIL.Image

from lamaudit.data.dataset import Image

_PATCH_SIDE, _PATCH_CELLS = 64, 4


def distractor(rng: np.random.Generator) -> Image:
    """(64, 64, 4) a disc of randomly coloured squares, in RGBA."""
    cells = rng.integers(0, 256, (_PATCH_CELLS, _PATCH_CELLS, 3), np.uint8)
    colours = cells.repeat(_PATCH_SIDE // _PATCH_CELLS, 0).repeat(_PATCH_SIDE // _PATCH_CELLS, 1)
    axis = (np.arange(_PATCH_SIDE) + 0.5) / _PATCH_SIDE - 0.5
    inside = np.hypot(axis[:, None], axis) <= 0.5
    return np.dstack([colours, 255 * inside]).astype(np.uint8)


def paste(frames: Image, patch: Image, centre: Sequence[float], size: float) -> Image:
    """The frames with a square RGBA patch over them. What falls outside is cut off.

    Args:
        centre: (x, y), from 0 at the left and top to 1 at the right and bottom.
        size: The patch's side, as a share of the frame's shorter side.
    """
    height, width = frames.shape[-3:-1]
    side = max(1, round(size * min(height, width)))
    scaled = PIL.Image.fromarray(patch).resize((side, side), PIL.Image.Resampling.BOX)
    layer = PIL.Image.new("RGBA", (width, height))
    layer.paste(scaled, (round(centre[0] * width - side / 2), round(centre[1] * height - side / 2)))
    colours, alpha = np.split(np.asarray(layer, np.float32), [3], axis=-1)
    return np.asarray(np.rint(frames + alpha / 255 * (colours - frames)), np.uint8)


def shake(frames: Image, shift: Sequence[float]) -> Image:
    """The frames moved right and down by (x, y) shares of their sides.

    They move by whole pixels, so that nothing is blurred, and their edges are repeated.
    """
    rows, columns = (
        (np.arange(side) - round(share * side)).clip(0, side - 1)
        for side, share in zip(frames.shape[-3:-1], (shift[1], shift[0]), strict=True)
    )
    return np.asarray(frames.take(rows, axis=-3).take(columns, axis=-2))


def light(frames: Image, gain: Sequence[float], slope: Sequence[float] = (0, 0)) -> Image:
    """The frames under another light.

    Args:
        gain: The factor of red, green and blue at the centre.
        slope: (x, y) the share by which it grows from left to right, and from top to bottom.
    """
    down, across = ((np.arange(side) + 0.5) / side - 0.5 for side in frames.shape[-3:-1])
    factor = (1 + slope[0] * across + slope[1] * down[:, None])[..., None] * np.asarray(gain)
    return np.asarray(np.rint(frames * factor.astype(np.float32)).clip(0, 255), np.uint8)
