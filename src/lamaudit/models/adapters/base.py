"""What the adapters share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lamaudit.core.errors import InputError, require
from lamaudit.models.adapters.load import Adapter
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkpoints import Checkpoint

# Attention over a few hundred tokens a frame is held whole, so the batch must stay small.
_PAIRS_ON_A_CPU, _PAIRS_ON_A_GPU = 2, 32

STORED, RELEASED = "stored by its trainer", "the makers' own, for weights of this shape"


def require_whole_patches(size: int, patch: int) -> None:
    """Refuse a frame size whose edge the model would silently cut off."""
    if size < patch or size % patch:
        raise InputError(
            f"frames of {size} pixels do not divide into this model's patches of {patch}",
            "Give the size that the model was trained at.",
        )


@dataclass(frozen=True)
class Design:
    """All that is needed to build a checkpoint's model, which is known without its makers' code.

    Attributes:
        sizes: The arguments of its class.
        origins: Where each value came from that the weights' shapes do not give.
    """

    checkpoint: Checkpoint
    sizes: dict[str, int]
    pixels: Pixels
    origins: dict[str, str]


def read_config(config: Path) -> dict[str, Any]:
    """A trainer's YAML file; empty if it is not a mapping."""
    yaml = require("yaml", "encoders")
    try:
        content = yaml.safe_load(config.read_bytes())
    except yaml.YAMLError as error:
        remedy = "Keep the file that the model's trainer wrote beside the checkpoint."
        raise InputError("is not plain YAML", remedy, config) from error
    return {str(key): one for key, one in content.items()} if isinstance(content, dict) else {}


def with_lightning_config(checkpoint: Checkpoint, adapter: Adapter) -> Checkpoint:
    """A checkpoint that stores no settings, with those of a LightningCLI config beside it."""
    config = adapter.config_of(checkpoint.path)
    if config is None or any(name.startswith("lam_") for name in checkpoint.settings):
        return checkpoint
    content = read_config(config)
    groups = [content, content.get("model"), content.get("data"), dict(checkpoint.settings)]
    merged = {str(key): one[key] for one in groups if isinstance(one, dict) for key in one}
    return replace(checkpoint, settings=merged)


def differs_from(released: Mapping[str, object], sizes: Mapping[str, object]) -> str:
    """How a checkpoint is not shaped like the released one, in words; empty if it is."""
    for name, usual in released.items():
        if sizes[name] != usual:
            return f"its {name} is {sizes[name]}, where the released model's is {usual}"
    return ""


def frame_height(
    checkpoint: Checkpoint, given: int | None, released: int, difference: str
) -> tuple[int, str]:
    """The height of the frames that a model was trained on, and where it came from.

    Any height runs without an error and changes the codes, so none is guessed.

    Args:
        released: The height that its makers publish for their own checkpoint.
        difference: From ``differs_from``.
    """
    stored = checkpoint.settings.get("resolution")
    if isinstance(stored, int):
        if given not in (None, stored):
            cause = f"was trained with resolution = {stored}, not on frames of {given} pixels"
            raise InputError(cause, "Leave the size out.", checkpoint.path)
        return stored, STORED
    if given:
        return given, "given by the user"
    if difference:
        raise InputError(
            f"does not say what size of frame it was trained on, and {difference}",
            "Give their height with --image-size (to policy, --model-image-size). The makers' own "
            f"is {released}.",
            checkpoint.path,
        )
    return released, RELEASED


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
