"""AdaWorld's latent action autoencoder, which DreamDojo shares."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lamaudit.models.adapters.base import (
    PublishedModel,
    free_from_cuda,
    in_small_batches,
    require_trained_size,
    require_whole_patches,
)
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

_FREQUENCIES = "encoder.transformer_blocks.0.temporal_attn.rotary_embedding.freqs"


class AdaWorld(PublishedModel):
    """``mean`` is the mean of the Gaussian code, on which its world model is conditioned."""

    inner: Any

    def __init__(self, inner: Any, pixels: Pixels, blocks: Any) -> None:
        super().__init__(inner, pixels)
        self._patchify, self._unpatchify = blocks.patchify, blocks.unpatchify

    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        mean = self.inner.encode(videos.movedim(2, -1))["z_mu"]
        self.inner.mu_record = None  # It would keep every code that it has made.
        return {"mean": mean}

    def predict(self, source: Tensor, code: Tensor) -> Tensor:
        """The target frames, from (B, width) codes."""
        return torch.cat([self._decoded(*part) for part in in_small_batches(source, code)])

    def _decoded(self, source: Tensor, code: Tensor) -> Tensor:
        inner, patch = self.inner, self.inner.patch_size
        patches = self._patchify(source.movedim(1, -1)[:, None], patch)
        tokens = inner.patch_up(patches) + inner.action_up(code)[:, None, None]
        frames: Tensor = self._unpatchify(inner.decoder(tokens).sigmoid(), patch, *source.shape[2:])
        return frames[:, 0].movedim(-1, 1)


def build(code: Path, path: Path, image_size: int, aspect: float = 1) -> AdaWorld:
    """The model whose sizes the checkpoint's shapes give.

    Args:
        image_size: The height of its frames.
        aspect: Their width over their height.
    """
    checkpoint = Checkpoint.read(path, "AdaWorld or DreamDojo", "action_prompt")
    patch = math.isqrt(checkpoint.shape("action_prompt", 4)[3] // 3)
    width, latent = checkpoint.shape("action_up.weight", 2)
    # A head's rotary embedding has one frequency for every two of its dimensions.
    head_width = 2 * checkpoint.shape(_FREQUENCIES, 1)[0]
    pixels = Pixels((image_size, round(image_size * aspect)), fit="crop")
    for side in pixels.size:
        require_whole_patches(side, patch)
    if aspect == 1:  # DreamDojo's loader fixes the size in its code.
        require_trained_size(checkpoint, image_size)
    sizes = {
        "model_dim": width,
        "latent_dim": latent,
        "patch_size": patch,
        "enc_blocks": checkpoint.depth("encoder.transformer_blocks"),
        "dec_blocks": checkpoint.depth("decoder.transformer_blocks"),
        "num_heads": width // head_width,
    }
    with borrowed({"lam": code}, {}):
        inner = importlib.import_module("lam.modules.lam").LatentActionModel(in_dim=3, **sizes)
        free_from_cuda(inner.encoder, inner.decoder)
        model = AdaWorld(inner, pixels, importlib.import_module("lam.modules.blocks"))
    is_causal = getattr(inner.encoder, "causal_temporal", False)
    checkpoint.require_settings({**sizes, "causal_temporal": is_causal}, "lam_", ["dropout"])
    checkpoint.load_into(inner)
    return model
