"""LIBERO's image augmentation: colour jitter, then a random shift, for a whole batch at once."""

from __future__ import annotations

import torch
from torch import Tensor

_JITTER = 0.3
_JITTER_SHARE = 0.9
_SHIFT = 4
_LUMA = (0.2989, 0.587, 0.114)


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, -3)
    return (red * _LUMA[0]).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])


def _blend(images: Tensor, amounts: Tensor) -> Tensor:
    """Scale each pixel's distance from black, from its image's mean grey, or from its own grey.

    Args:
        amounts: (3, B, 1, 1, 1, 1) the change of brightness, contrast and saturation. A sample
            has at most one that is not zero.
    """
    _, contrast, saturation = amounts
    grey = _grey(images)
    offset = torch.addcmul(-contrast * grey.mean((-2, -1), keepdim=True), -saturation, grey)
    return torch.addcmul(offset, 1 + amounts.sum(0), images).clamp_(0, 1)


def turn_hue(images: Tensor, amount: Tensor | float) -> Tensor:
    """Add ``amount`` of a full turn to the HSV hue of (..., 3, H, W) images."""
    red, green, blue = images.split(1, -3)
    value = images.amax(-3, keepdim=True)
    chroma = value - images.amin(-3, keepdim=True)
    scale = chroma.clamp_min(1e-12)
    sixths = torch.where(
        value == red,
        (green - blue) / scale,
        torch.where(value == green, 2 + (blue - red) / scale, 4 + (red - green) / scale),
    )
    channels = torch.arange(5, 0, -2, device=images.device)[:, None, None]
    phase = (sixths + 6 * amount + channels) % 6
    return value - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)


def change_colours(samples: Tensor, places: Tensor, amounts: Tensor) -> Tensor:
    """Change each sample's brightness, contrast, saturation and hue, in an order of its own.

    Args:
        samples: (B, N, 3, H, W) images in 0..1.
        places: (4, B) where each change comes in a sample's order, from 0 to 3.
        amounts: (4, B) each change's size. The first three scale by 1 + amount.
    """
    # With each sample's order shifted so that its hue comes at 0, the costly turn is done once.
    turns = (places[:3] - places[3])[..., None, None, None, None]
    amounts = amounts[..., None, None, None, None]
    for turn in range(-3, 4):
        if turn:
            samples = _blend(samples, amounts[:3] * (turns == turn))
        else:
            samples = turn_hue(samples, amounts[3])
    return samples


def shift(samples: Tensor, offsets: Tensor) -> Tensor:
    """Crop (B, N, 3, H, W) images at (2, B) offsets down and right, repeating their edges."""
    for axis, offset in zip((3, 4), offsets, strict=True):
        size, shape = samples.shape[axis], [len(samples), 1, 1, 1, 1]
        shape[axis] = size
        taken = (torch.arange(size, device=samples.device) + offset[:, None]).clamp(0, size - 1)
        samples = samples.gather(axis, taken.view(shape).expand_as(samples))
    return samples


def augment(samples: Tensor) -> Tensor:
    """Augment (B, N, 3, H, W) images in 0..1, with one draw for the N images of a sample."""
    count, device = len(samples), samples.device
    jittered = torch.rand(count, device=device) < _JITTER_SHARE
    places = torch.rand(4, count, device=device).argsort(0)
    amounts = _JITTER * (2 * torch.rand(4, count, device=device) - 1) * jittered
    offsets = torch.randint(-_SHIFT, _SHIFT, (2, count), device=device)
    return shift(change_colours(samples, places, amounts), offsets)
