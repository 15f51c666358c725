"""UniVLA's task-centric latent action model (stage 2)."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from lamaudit.models.adapters.base import (
    PublishedModel,
    free_from_cuda,
    require_trained_size,
    require_whole_patches,
)
from lamaudit.models.adapters.univla_backbone import PATCH, Backbone
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

# The number of heads leaves no trace in the weights. The released model has 12 at width 768,
# and that head width serves where the checkpoint has no hyperparameters.
_HEAD_WIDTH = 64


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


def build(code: Path, path: Path, image_size: int) -> Univla:
    """The model whose sizes the checkpoint's shapes give."""
    checkpoint = Checkpoint.read(path, "UniVLA's stage 2", "vq_action.codebook.weight")
    entries, latent = checkpoint.shape("vq_action.codebook.weight", 2)
    width = checkpoint.shape("to_codebook.weight", 2)[1]
    heads = checkpoint.settings.get("lam_num_heads", width / _HEAD_WIDTH)
    if heads not in range(1, width + 1) or width % heads:
        raise checkpoint.wrong(f"its width, {width}, does not divide into {heads} heads")
    require_trained_size(checkpoint, image_size)
    require_whole_patches(image_size, PATCH)
    sizes = {
        "model_dim": width,
        "latent_dim": latent,
        "num_latents": entries,
        "enc_blocks": checkpoint.depth("encoder.transformer_blocks"),
        "dec_blocks": checkpoint.depth("decoder.transformer_blocks"),
        "num_heads": int(heads),
    }
    # Its patches are the backbone's, whatever size it is given.
    checkpoint.require_settings(sizes, "lam_", ["dropout", "patch_size"])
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
    return Univla(inner, Pixels((image_size, image_size)), entries)
