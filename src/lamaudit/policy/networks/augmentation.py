"""LIBERO's image augmentation: colour jitter, then a random shift."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

_JITTER = 0.3
_JITTER_SHARE = 0.9
_SHIFT = 4
_LUMA = (0.2989, 0.587, 0.114)


def _grey(images: Tensor) -> Tensor:
    return (images * images.new_tensor(_LUMA)[:, None, None]).sum(-3, keepdim=True)


def _away_from(base: Tensor | float, images: Tensor, amount: float) -> Tensor:
    return (images + amount * (images - base)).clamp(0, 1)


def brighten(images: Tensor, amount: float) -> Tensor:
    """Scale (..., 3, H, W) images by 1 + ``amount``."""
    return _away_from(0.0, images, amount)


def add_contrast(images: Tensor, amount: float) -> Tensor:
    """Scale each image's distance from its mean grey by 1 + ``amount``."""
    return _away_from(_grey(images).mean((-2, -1), keepdim=True), images, amount)


def saturate(images: Tensor, amount: float) -> Tensor:
    """Scale each pixel's distance from its grey by 1 + ``amount``."""
    return _away_from(_grey(images), images, amount)


def turn_hue(images: Tensor, amount: float) -> Tensor:
    """Add ``amount`` of a full turn to the HSV hue."""
    red, green, blue = images.split(1, -3)
    value = images.amax(-3, keepdim=True)
    chroma = value - images.amin(-3, keepdim=True)
    scale = torch.where(chroma > 0, chroma, 1)
    sixths = torch.where(
        value == red,
        (green - blue) / scale,
        torch.where(value == green, 2 + (blue - red) / scale, 4 + (red - green) / scale),
    )
    phase = (sixths + 6 * amount + images.new_tensor((5, 3, 1))[:, None, None]) % 6
    return value - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)


COLOUR_CHANGES = (brighten, add_contrast, saturate, turn_hue)


def augment(samples: Tensor) -> Tensor:
    """Augment (B, N, 3, H, W) images in 0..1, with one draw for the N images of a sample."""
    height, width = samples.shape[-2:]
    augmented = []
    for images in samples:
        if torch.rand(()) < _JITTER_SHARE:
            for change in torch.randperm(len(COLOUR_CHANGES)).tolist():
                images = COLOUR_CHANGES[change](images, _JITTER * (2 * torch.rand(()).item() - 1))
        top, left = torch.randint(2 * _SHIFT, (2,)).tolist()
        padded = functional.pad(images, (_SHIFT,) * 4, mode="replicate")
        augmented.append(padded[..., top : top + height, left : left + width])
    return torch.stack(augmented)
