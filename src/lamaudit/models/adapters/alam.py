"""ALAM's latent action tokeniser."""

from __future__ import annotations

import importlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.base import (
    STORED,
    Design,
    PublishedModel,
    differs_from,
    frame_height,
    free_from_cuda,
    in_small_batches,
    read_config,
    require_whole_patches,
)
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

_MODULE = "ctl_latent_action_tokenizer_v3"
# From configs/lam/alam_pretrain.yaml.
_RELEASED = {
    "model_dim": 768,
    "latent_dim": 128,
    "num_latents": 256,
    "patch_size": 14,
    "enc_blocks": 12,
    "dec_blocks": 12,
    "num_heads": 12,
    "action_num_codes": 7,
}
# The perceptual loss would download a network, and serves training alone.
_STAND_INS: dict[str, dict[str, object]] = {
    "lpips": {"LPIPS": nn.Identity},
    "IPython": {"embed": None},
}


class Alam(PublishedModel):
    """``continuous`` comes first: its algebraic losses act there, and its policy learns from it."""

    inner: Any

    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        encoded = self.inner.vq_encode(videos)
        code, ids = encoded["physical_latent_action"][:, 0], encoded["indices"]
        # Its own z_q is these rows plus the rounding error of the straight-through estimator.
        rows = self.inner.vector_quantizer.embedding(ids)
        return {"continuous": code, "quantised": rows, "ids": ids}

    def predict(self, source: Tensor, code: Tensor) -> Tensor:
        """The target frames, from (B, tokens, width) codes. They are quantised, as in training."""
        _, ids, _ = self.inner.vector_quantizer(code.contiguous())
        parts = [self.inner.decode_image(*part) for part in in_small_batches(source, ids)]
        return torch.cat([part["recon_pixel_values"] for part in parts])


def _settings(config: Path, width: int) -> dict[str, Any]:
    """The arguments of its class. The number of attention heads leaves no trace in the weights."""
    content, remedy = read_config(config), "Keep the file that ALAM's trainer wrote beside it."
    heads = content.get("num_heads")
    if not isinstance(heads, int) or heads < 1 or width % heads:
        cause = f"has no num_heads that divides the checkpoint's width, {width}"
        raise InputError(cause, remedy, config)
    if _MODULE not in str(target := content.get("_target_", _MODULE)):
        remedy = "Build that class yourself, and give --model FILE.py:NAME."
        raise InputError(f"has _target_ = {target}, not a class of {_MODULE}.py", remedy, config)
    # Names that begin with an underscore are Hydra's.
    return {name: value for name, value in content.items() if not name.startswith("_")}


def read(path: Path, image_size: int | None) -> Design:
    """The sizes that the checkpoint's shapes and its ``config.yaml`` give.

    Frames lie in 0..1 for any checkpoint of this class: its loss compares them with a sigmoid.
    """
    checkpoint = Checkpoint.read(path, "ALAM", "action_latent").without("loss_fn_lpips.")
    *_, tokens, patch_values = checkpoint.shape("action_latent", 4)
    entries, latent = checkpoint.shape("vector_quantizer.embedding.weight", 2)
    width = checkpoint.shape("to_codebook.weight", 2)[1]
    config = ADAPTERS["alam"].config_of(path)
    assert config is not None
    stored, patch = _settings(config, width), math.isqrt(patch_values // 3)
    sizes = {
        "in_dim": 3,
        "model_dim": width,
        "latent_dim": latent,
        "num_latents": entries,
        "patch_size": patch,
        "enc_blocks": checkpoint.depth("encoder.transformer_blocks"),
        "dec_blocks": checkpoint.depth("decoder.transformer_blocks"),
        "num_heads": stored["num_heads"],
        "action_num_codes": tokens,
    }
    replace(checkpoint, settings=stored).require_settings(sizes, "", ["dropout", "loss_config"])
    difference = differs_from(_RELEASED, sizes)
    height, origin = frame_height(checkpoint, image_size, ADAPTERS["alam"].image_size, difference)
    require_whole_patches(height, patch)
    origins = {"frames": origin, "num_heads": STORED}
    return Design(checkpoint, sizes, Pixels((height, height)), origins)


def build(code: Path, design: Design) -> Alam:
    """The model, with its weights."""
    with borrowed({"uni_world_model": code}, _STAND_INS):
        module = importlib.import_module(f"uni_world_model.latent_action_model.models.{_MODULE}")
        inner = module.LatentActionTokenizer(**design.sizes, loss_config=None)
        free_from_cuda(inner.encoder, inner.decoder)
    design.checkpoint.load_into(inner)
    return Alam(inner, design.pixels, design.sizes["num_latents"])
