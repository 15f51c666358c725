"""What the adapters share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from lamaudit.core.errors import InputError
from lamaudit.models.protocol import Pixels

# Attention over a few hundred tokens a frame is held whole, so the batch must stay small.
_PAIRS_ON_A_CPU, _PAIRS_ON_A_GPU = 2, 32


def require_whole_patches(size: int, patch: int) -> None:
    """Refuse a frame size whose edge the model would silently cut off."""
    if size < patch or size % patch:
        raise InputError(
            f"frames of {size} pixels do not divide into this model's patches of {patch}",
            "Give the size that the model was trained at.",
        )


class PublishedModel(nn.Module, ABC):
    """Takes (B, 3, size, size) frames in 0..1; subclasses say how a pair becomes codes."""

    def __init__(self, inner: nn.Module, size: int, codebook_size: int) -> None:
        super().__init__()
        self.inner = inner
        self.pixels = Pixels((size, size))
        self.codebook_size = codebook_size

    @abstractmethod
    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        """The code levels and ids of (B, 2, 3, size, size) pairs."""

    def forward(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        expected = (3, *self.pixels.size)
        if source.shape[1:] != expected:
            raise InputError(
                f"this model takes frames shaped {expected}, not {tuple(source.shape[1:])}",
                "Choose one camera with --camera.",
            )
        step = _PAIRS_ON_A_CPU if source.is_cpu else _PAIRS_ON_A_GPU
        parts = [self.levels(videos) for videos in torch.stack([source, target], 1).split(step)]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


class AddedPositions(nn.Module):
    """Adds a fixed table along the token axis, on whatever device the model is.

    It replaces a layer of UniVLA that moves the same table to CUDA at each call.
    """

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.table[: tokens.shape[-2]]
