"""What the adapters share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lamaudit.core.errors import InputError
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkpoints import Checkpoint

# Attention over a few hundred tokens a frame is held whole, so the batch must stay small.
_PAIRS_ON_A_CPU, _PAIRS_ON_A_GPU = 2, 32


def require_whole_patches(size: int, patch: int) -> None:
    """Refuse a frame size whose edge the model would silently cut off."""
    if size < patch or size % patch:
        raise InputError(
            f"frames of {size} pixels do not divide into this model's patches of {patch}",
            "Give the size that the model was trained at.",
        )


def require_trained_size(checkpoint: Checkpoint, size: int) -> None:
    """Refuse another frame size than the one that a Lightning data module stored."""
    trained = checkpoint.settings.get("resolution")
    if isinstance(trained, int) and trained != size:
        cause = f"was trained with resolution = {trained}, not on frames of {size} pixels"
        raise InputError(cause, f"Give --image-size {trained}.", checkpoint.path)


def in_small_batches(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same few rows of each tensor at a time."""
    step = _PAIRS_ON_A_CPU if tensors[0].is_cpu else _PAIRS_ON_A_GPU
    return zip(*(tensor.split(step) for tensor in tensors), strict=True)


class PublishedModel(nn.Module, ABC):
    """Takes (B, 3, height, width) frames in 0..1; subclasses say how a pair becomes codes."""

    def __init__(self, inner: nn.Module, pixels: Pixels, codebook_size: int | None = None) -> None:
        super().__init__()
        self.inner = inner
        self.pixels = pixels
        self.codebook_size = codebook_size

    @abstractmethod
    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        """The code levels and ids of (B, 2, 3, height, width) pairs."""

    def forward(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        expected = (3, *self.pixels.size)
        if source.shape[1:] != expected:
            raise InputError(
                f"this model takes frames shaped {expected}, not {tuple(source.shape[1:])}",
                "Choose one camera with --camera.",
            )
        parts = [self.levels(torch.stack(pair, 1)) for pair in in_small_batches(source, target)]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


class _AddedPositions(nn.Module):
    """Adds a fixed table along the token axis, on whatever device the model is."""

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.table[: tokens.shape[-2]]


def free_from_cuda(*transformers: Any) -> None:
    """Replace the layer ``pos_enc`` of each, which moves its table to CUDA at every call."""
    for transformer in transformers:
        transformer.pos_enc = _AddedPositions(transformer.pos_enc.pos_enc)
