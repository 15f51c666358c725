"""UniVLA's task-centric latent action model (stage 2)."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.base import (
    RELEASED,
    STORED,
    Design,
    PublishedModel,
    differs_from,
    frame_height,
    free_from_cuda,
    require_whole_patches,
    with_lightning_config,
)
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.models.adapters.univla_backbone import PATCH, Backbone
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

# From latent_action_model/config/lam-stage-2.yaml.
_RELEASED = {
    "model_dim": 768,
    "latent_dim": 128,
    "num_latents": 16,
    "enc_blocks": 12,
    "dec_blocks": 12,
}
_RELEASED_HEADS = 12


class Univla(PublishedModel):
    """The task-centric code, ``quantised`` and ``continuous``; not its task-irrelevant twin."""

    inner: Any

    def levels(self, videos: Tensor) -> dict[str, Tensor]:
        # Despite the names, z holds the codebook's rows and emb the code before quantisation.
        encoded = self.inner.vq_encode(videos)
        return {"quantised": encoded["z"], "continuous": encoded["emb"], "ids": encoded["indices"]}


def _normaliser(mean: Sequence[float], std: Sequence[float]) -> Callable[[Tensor], Tensor]:
    def normalise(frames: Tensor) -> Tensor:
        centre, scale = (frames.new_tensor(values)[:, None, None] for values in (mean, std))
        return (frames - centre) / scale

    return normalise


# Text is for stage 1 alone, and no layer of stage 2 turns its rotary embedding on.
_STAND_INS: dict[str, dict[str, object]] = {
    "transformers": {"T5EncoderModel": None, "T5Tokenizer": None},
    "rotary_embedding_torch": {"RotaryEmbedding": None},
    "torchvision.transforms": {"Normalize": _normaliser},
}


def read(path: Path, image_size: int | None) -> Design:
    """The sizes that the checkpoint's shapes give, and the heads, which leave no trace in them."""
    checkpoint = Checkpoint.read(path, "UniVLA's stage 2", "vq_action.codebook.weight")
    checkpoint = with_lightning_config(checkpoint, adapter := ADAPTERS["univla"])
    entries, latent = checkpoint.shape("vq_action.codebook.weight", 2)
    width = checkpoint.shape("to_codebook.weight", 2)[1]
    sizes = {
        "model_dim": width,
        "latent_dim": latent,
        "num_latents": entries,
        "enc_blocks": checkpoint.depth("encoder.transformer_blocks"),
        "dec_blocks": checkpoint.depth("decoder.transformer_blocks"),
    }
    stored, difference = checkpoint.settings.get("lam_num_heads"), differs_from(_RELEASED, sizes)
    if stored is None and difference:
        remedy = f"Put its training config beside it as {adapter.config}, with lam_num_heads in it."
        cause = f"does not say how many attention heads it has, and {difference}"
        raise InputError(cause, remedy, path)
    heads = _RELEASED_HEADS if stored is None else stored
    if heads not in range(1, width + 1) or width % heads:
        raise checkpoint.wrong(f"its width, {width}, does not divide into {heads} heads")
    sizes["num_heads"] = int(heads)
    # Its patches are the backbone's, whatever size it is given.
    checkpoint.require_settings(sizes, "lam_", ["dropout", "patch_size"])
    difference = difference or differs_from({"num_heads": _RELEASED_HEADS}, sizes)
    height, origin = frame_height(checkpoint, image_size, adapter.image_size, difference)
    require_whole_patches(height, PATCH)
    origins = {"frames": origin, "num_heads": RELEASED if stored is None else STORED}
    return Design(checkpoint, sizes, Pixels((height, height)), origins)


def build(code: Path, design: Design) -> Univla:
    """The model, with its weights."""
    checkpoint, sizes = design.checkpoint, design.sizes
    backbone = Backbone(checkpoint.depth("dino_encoder.blocks"))
    with (
        borrowed({"latent_action_model": code}, _STAND_INS),
        mock.patch.object(torch.hub, "load", return_value=backbone),
    ):
        module = importlib.import_module("latent_action_model.genie.modules.lam")
        inner = module.ControllableDINOLatentActionModel(in_dim=3, patch_size=PATCH, **sizes)
        free_from_cuda(inner.encoder)
    checkpoint.load_into(inner)
    del inner.decoder
    return Univla(inner, design.pixels, sizes["num_latents"])
