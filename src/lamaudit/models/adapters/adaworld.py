"""AdaWorld's latent action autoencoder, which DreamDojo shares."""

from __future__ import annotations

import importlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lamaudit.models.adapters.base import (
    Design,
    PublishedModel,
    differs_from,
    frame_height,
    free_from_cuda,
    in_small_batches,
    require_whole_patches,
    with_lightning_config,
)
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

_FREQUENCIES = "encoder.transformer_blocks.0.temporal_attn.rotary_embedding.freqs"
# From the configurations with which their world models load lam.ckpt and LAM_400k.ckpt.
_RELEASED = {"model_dim": 1024, "latent_dim": 32, "patch_size": 16, "num_heads": 16}
_RELEASED_BLOCKS = {"adaworld": 16, "dreamdojo": 24}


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


def read(path: Path, image_size: int | None, name: str = "adaworld") -> Design:
    """The sizes that the checkpoint's shapes give, and the frames of AdaWorld or DreamDojo."""
    checkpoint = Checkpoint.read(path, "AdaWorld or DreamDojo", "action_prompt")
    checkpoint, aspect = with_lightning_config(checkpoint, ADAPTERS[name]), 1.0
    if name == "dreamdojo":  # Its loader fixes the size in its code, whatever is stored.
        settings = {key: one for key, one in checkpoint.settings.items() if key != "resolution"}
        checkpoint, aspect = replace(checkpoint, settings=settings), 4 / 3
    patch = math.isqrt(checkpoint.shape("action_prompt", 4)[3] // 3)
    width, latent = checkpoint.shape("action_up.weight", 2)
    # A head's rotary embedding has one frequency for every two of its dimensions.
    head_width = 2 * checkpoint.shape(_FREQUENCIES, 1)[0]
    sizes = {
        "model_dim": width,
        "latent_dim": latent,
        "patch_size": patch,
        "enc_blocks": checkpoint.depth("encoder.transformer_blocks"),
        "dec_blocks": checkpoint.depth("decoder.transformer_blocks"),
        "num_heads": width // head_width,
    }
    released = _RELEASED | dict.fromkeys(("enc_blocks", "dec_blocks"), _RELEASED_BLOCKS[name])
    difference = differs_from(released, sizes)
    height, origin = frame_height(checkpoint, image_size, ADAPTERS[name].image_size, difference)
    pixels = Pixels((height, round(height * aspect)), fit="crop")
    for side in pixels.size:
        require_whole_patches(side, patch)
    return Design(checkpoint, sizes, pixels, {"frames": origin})


def build(code: Path, design: Design) -> AdaWorld:
    """The model, with its weights."""
    checkpoint, sizes = design.checkpoint, design.sizes
    with borrowed({"lam": code}, {}):
        inner = importlib.import_module("lam.modules.lam").LatentActionModel(in_dim=3, **sizes)
        free_from_cuda(inner.encoder, inner.decoder)
        model = AdaWorld(inner, design.pixels, importlib.import_module("lam.modules.blocks"))
    is_causal = getattr(inner.encoder, "causal_temporal", False)
    checkpoint.require_settings({**sizes, "causal_temporal": is_causal}, "lam_", ["dropout"])
    checkpoint.load_into(inner)
    return model
