"""Building V-JEPA 2.1 and VideoMAEv2 with their makers' code."""

from __future__ import annotations

import importlib
import warnings
from pathlib import Path

import torch
from torch import Tensor

from lamaudit.core.errors import require
from lamaudit.features.encoders.network import Network
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint

_PATCHES = "patch_embed.proj.weight"
_VJEPA_SIZES = {768: "base", 1024: "large", 1408: "giant", 1664: "gigantic"}
_VIDEOMAE_SIZES = {
    384: "small_patch16",
    768: "base_patch16",
    1024: "large_patch16",
    1280: "huge_patch16",
    1408: "giant_patch14",
}

# timm needs torchvision, and both projects use it only for training and initialisation.
_TIMM: dict[str, dict[str, object]] = {
    "timm.models.layers": {
        "drop_path": lambda values, *_: values,
        "trunc_normal_": lambda values, **_: values,
        "to_2tuple": lambda size: size if isinstance(size, tuple) else (size, size),
    },
    "timm.models.registry": {"register_model": lambda maker: maker},
}


def _size(checkpoint: Checkpoint, sizes: dict[int, str]) -> str:
    width = checkpoint.shape(_PATCHES, 5)[0]
    if width not in sizes:
        raise checkpoint.wrong(f"its width is {width}, not one of {', '.join(map(str, sizes))}")
    return sizes[width]


def load_vjepa21(checkout: Path, path: Path) -> Network:
    """The encoder that the makers' hub entry of this size would load."""
    require("einops", "encoders")

    def read(*under: str) -> Checkpoint:
        return Checkpoint.read(path, "V-JEPA 2.1", _PATCHES, under)

    # The two distilled sizes keep their result under another key.
    checkpoint = read("ema_encoder", "target_encoder")
    if (size := _size(checkpoint, _VJEPA_SIZES)) not in ("base", "large"):
        checkpoint = read("target_encoder", "ema_encoder")
    packages = {name: checkout / name for name in ("app", "src")}
    with borrowed(packages, _TIMM), torch.random.fork_rng(devices=[]):
        entries = importlib.import_module("src.hub.backbones")
        encoder, _ = getattr(entries, f"vjepa2_1_vit_{size}_384")(pretrained=False)
    checkpoint.load_into(encoder)

    def tokens(clips: Tensor) -> Tensor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*sdp_kernel", FutureWarning)
            found: Tensor = encoder(clips.transpose(1, 2))
        return found

    return Network(encoder, tokens, encoder.patch_size)


def load_videomaev2(checkout: Path, path: Path, clip_length: int) -> Network:
    """A fine-tuned or distilled model, without its classifier."""
    checkpoint = Checkpoint.read(path, "a fine-tuned VideoMAEv2", _PATCHES, ("model", "module"))
    size = _size(checkpoint, _VIDEOMAE_SIZES)
    has_layer_scale = "blocks.0.gamma_1" in checkpoint.weights
    with borrowed({"models": checkout / "models"}, _TIMM), torch.random.fork_rng(devices=[]):
        maker = getattr(importlib.import_module("models.modeling_finetune"), f"vit_{size}_224")
        model = maker(all_frames=clip_length, init_values=float(has_layer_scale))
    del model.head
    checkpoint.without("head.").load_into(model)
    # forward_features pools by itself, so the tokens are taken as they leave the last block.
    seen: list[Tensor] = []
    model.blocks[-1].register_forward_hook(lambda block, inputs, output: seen.append(output))

    def tokens(clips: Tensor) -> Tensor:
        model.forward_features(clips.transpose(1, 2))
        return seen.pop()

    return Network(model, tokens, model.patch_embed.patch_size[0], norm=model.fc_norm)
