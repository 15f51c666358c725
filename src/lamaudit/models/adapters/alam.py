"""ALAM's algebraic latent action tokeniser."""

from __future__ import annotations

import importlib
import math
import re
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from lamaudit.core.checkpoints import Checkpoint
from lamaudit.core.errors import InputError
from lamaudit.core.tables import read_text
from lamaudit.core.upstream import borrowed
from lamaudit.models.adapters.base import AddedPositions, PublishedModel, require_whole_patches

_RELEASED_WIDTH, _RELEASED_HEADS = 768, 12
# The real LPIPS would download VGG, for a loss that encoding never computes.
_STAND_INS: dict[str, dict[str, object]] = {
    "lpips": {"LPIPS": nn.Identity},
    "IPython": {"embed": None},
}


class Alam(PublishedModel):
    """``continuous`` comes first, since ALAM's algebraic losses act on it."""

    inner: Any

    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        encoded = self.inner.vq_encode(videos)
        ids = encoded["indices"]
        return {
            "continuous": encoded["physical_latent_action"][:, 0],
            "quantised": self.inner.vector_quantizer.embedding(ids),
            "ids": ids,
        }


def attention_heads(path: Path, width: int) -> int:
    """The number of attention heads, which leaves no trace in the weights."""
    config = path.with_name("config.yaml")
    if config.is_file():
        text = re.sub("[\"']", "", read_text(config))
        given = set(re.findall(r"^\s*num_heads\s*:\s*(\d+)\s*(?:#.*)?$", text, re.MULTILINE))
        heads = int(given.pop()) if len(given) == 1 else 0
        if heads and width % heads == 0:
            return heads
    elif width == _RELEASED_WIDTH:
        return _RELEASED_HEADS
    raise InputError(
        f"must give one num_heads that divides the model's width, {width}",
        "Put the config.yaml that training saved beside the checkpoint.",
        config,
    )


def build(code: Path, path: Path, image_size: int) -> Alam:
    """The model whose sizes the checkpoint's shapes give."""
    checkpoint = Checkpoint.read(path, "ALAM").without("loss_fn_lpips.")
    entries, latent = checkpoint.shape("vector_quantizer.embedding.weight", 2)
    _, _, tokens, patch_values = checkpoint.shape("action_latent", 4)
    width = checkpoint.shape("to_codebook.weight", 2)[1]
    patch = math.isqrt(patch_values // 3)
    require_whole_patches(image_size, patch)
    # Its files import one another under this older name.
    with borrowed({"uni_world_model": code}, _STAND_INS):
        name = "uni_world_model.latent_action_model.models.ctl_latent_action_tokenizer_v3"
        inner = importlib.import_module(name).LatentActionTokenizer(
            in_dim=3,
            model_dim=width,
            latent_dim=latent,
            num_latents=entries,
            patch_size=patch,
            enc_blocks=checkpoint.depth("encoder.transformer_blocks"),
            dec_blocks=checkpoint.depth("decoder.transformer_blocks"),
            num_heads=attention_heads(path, width),
            action_num_codes=tokens,
            loss_config=None,
        )
        inner.encoder.pos_enc = AddedPositions(inner.encoder.pos_enc.pos_enc)
    checkpoint.load_into(inner)
    del inner.decoder
    return Alam(inner, image_size, entries)
