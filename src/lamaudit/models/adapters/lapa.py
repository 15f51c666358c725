"""LAPA's latent action quantiser."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.base import (
    Design,
    PublishedModel,
    differs_from,
    frame_height,
    require_whole_patches,
)
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

# From laq/train_sthv2.py and laq/inference_sthv2.py.
_RELEASED = {
    "dim": 1024,
    "quant_dim": 32,
    "codebook_size": 8,
    "patch_size": 32,
    "spatial_depth": 8,
    "temporal_depth": 8,
    "dim_head": 64,
    "heads": 16,
}


class Lapa(PublishedModel):
    """``quantised`` holds the codebook's rows; ``continuous`` is the difference that they round."""

    inner: Any

    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        quantiser, batch = self.inner.vq, len(videos)
        frames = videos.transpose(1, 2).split(1, dim=2)
        patches = torch.cat([self.inner.to_patch_emb_first_frame(each) for each in frames], 1)
        before, after = (
            quantiser.encode(tokens.flatten(1, 3), batch) for tokens in self.inner.encode(patches)
        )
        # The quantiser's own forward adds noise even in eval mode, and its inference hides this.
        code = (after - before).unflatten(0, (batch, -1))
        ids = (code[:, :, None] - quantiser.codebooks).square().sum(-1).argmin(-1)
        return {"quantised": quantiser.codebooks[ids], "continuous": code, "ids": ids}


def _code_length(checkpoint: Checkpoint, grid: int) -> int:
    """The number of tokens, from the last convolution of the quantiser and the patch grid."""
    key = "vq.cnn_encoder.2.weight"
    if key not in checkpoint.weights:
        return 256 if grid > 16 else 64
    kernel = checkpoint.shape(key, 4)[2:]
    if (grid + 1) // 2 < max(kernel):
        remedy = "Give the size that the model was trained at."
        raise InputError(f"needs more than {grid} x {grid} patches", remedy, checkpoint.path)
    if kernel == (3, 3):
        return 16 if grid > 8 else 4
    return 1 if kernel == (4, 4) else 2


def read(path: Path, image_size: int | None) -> Design:
    """The sizes that the checkpoint's shapes give."""
    checkpoint = Checkpoint.read(path, "LAPA", "vq.codebooks")
    entries, width = checkpoint.shape("vq.codebooks", 2)
    dim, patch_values = checkpoint.shape("to_patch_emb_first_frame.2.weight", 2)
    (head_width,) = checkpoint.shape("enc_spatial_transformer.layers.0.1.q_scale", 1)
    heads = checkpoint.shape("enc_spatial_transformer.layers.0.1.to_q.weight", 2)[0] // head_width
    patch, usual = math.isqrt(patch_values // 3), ADAPTERS["lapa"].image_size
    sizes = {
        "dim": dim,
        "quant_dim": width,
        "codebook_size": entries,
        "patch_size": patch,
        "spatial_depth": checkpoint.depth("enc_spatial_transformer.layers"),
        "temporal_depth": checkpoint.depth("enc_temporal_transformer.layers"),
        "dim_head": head_width,
        "heads": heads,
    }
    difference = differs_from(_RELEASED, sizes) or differs_from(
        {"code_seq_len": 4}, {"code_seq_len": _code_length(checkpoint, usual // patch)}
    )
    height, origin = frame_height(checkpoint, image_size, usual, difference)
    require_whole_patches(height, patch)
    sizes |= {"image_size": height, "code_seq_len": _code_length(checkpoint, height // patch)}
    return Design(checkpoint, sizes, Pixels((height, height)), {"frames": origin})


def build(code: Path, design: Design) -> Lapa:
    """The model, with its weights."""
    with borrowed({"laq_model": code}, {"beartype": {"beartype": lambda checked: checked}}):
        module: Any = importlib.import_module("laq_model.latent_action_quantization")
        on_cuda = module.NSVQ
        module.NSVQ = lambda **options: on_cuda(**{**options, "device": "cpu"})
        inner = module.LatentActionQuantization(**design.sizes)
    design.checkpoint.load_into(inner)
    del inner.dec_spatial_transformer
    return Lapa(inner, design.pixels, design.sizes["codebook_size"])
