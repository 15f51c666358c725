"""LAPA's latent action quantiser."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.base import PublishedModel, require_whole_patches
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint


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


def build(code: Path, path: Path, image_size: int) -> Lapa:
    """The model whose sizes the checkpoint's shapes give."""
    checkpoint = Checkpoint.read(path, "LAPA", "vq.codebooks")
    entries, width = checkpoint.shape("vq.codebooks", 2)
    dim, patch_values = checkpoint.shape("to_patch_emb_first_frame.2.weight", 2)
    (head_width,) = checkpoint.shape("enc_spatial_transformer.layers.0.1.q_scale", 1)
    heads = checkpoint.shape("enc_spatial_transformer.layers.0.1.to_q.weight", 2)[0] // head_width
    patch = math.isqrt(patch_values // 3)
    require_whole_patches(image_size, patch)
    with borrowed({"laq_model": code}, {"beartype": {"beartype": lambda checked: checked}}):
        module: Any = importlib.import_module("laq_model.latent_action_quantization")
        on_cuda = module.NSVQ
        module.NSVQ = lambda **options: on_cuda(**{**options, "device": "cpu"})
        inner = module.LatentActionQuantization(
            dim=dim,
            quant_dim=width,
            codebook_size=entries,
            image_size=image_size,
            patch_size=patch,
            spatial_depth=checkpoint.depth("enc_spatial_transformer.layers"),
            temporal_depth=checkpoint.depth("enc_temporal_transformer.layers"),
            dim_head=head_width,
            heads=heads,
            code_seq_len=_code_length(checkpoint, image_size // patch),
        )
    checkpoint.load_into(inner)
    del inner.dec_spatial_transformer
    return Lapa(inner, Pixels((image_size, image_size)), entries)
