"""DINOv2 ViT-B/14 with four registers, under the parameter names of UniVLA's checkpoint.

UniVLA gets this network from torch.hub, which downloads code and runs it. The checkpoint holds
the weights, so the arithmetic is all that is needed.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 14
_WIDTH, _HEADS, _REGISTERS, _TRAINED_GRID = 768, 12, 4, 37


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def _linears(**sizes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(_WIDTH, eps=1e-6) for _ in range(2))
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": _zeros(_WIDTH)}) for _ in range(2))
        self.attn = _linears(qkv=(_WIDTH, 3 * _WIDTH), proj=(_WIDTH, _WIDTH))
        self.mlp = _linears(fc1=(_WIDTH, 4 * _WIDTH), fc2=(4 * _WIDTH, _WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        packed = self.attn["qkv"](self.norm1(tokens)).unflatten(-1, (3, _HEADS, -1))
        mixed = functional.scaled_dot_product_attention(*packed.transpose(1, 3).unbind(2))
        tokens = tokens + self.ls1["gamma"] * self.attn["proj"](mixed.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        return torch.add(tokens, self.ls2["gamma"] * self.mlp["fc2"](hidden))


class Backbone(nn.Module):
    """A vision transformer with layer scale, whose positions are resampled to the input."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.cls_token, self.mask_token = _zeros(1, 1, _WIDTH), _zeros(1, _WIDTH)
        self.register_tokens = _zeros(1, _REGISTERS, _WIDTH)
        self.pos_embed = _zeros(1, 1 + _TRAINED_GRID**2, _WIDTH)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, _WIDTH, PATCH, PATCH)})
        self.blocks = nn.Sequential(*(_Block() for _ in range(depth)))
        self.norm = nn.LayerNorm(_WIDTH, eps=1e-6)

    def forward_features(self, frames: Tensor) -> dict[str, Tensor]:
        """The normalised patch tokens of (B, 3, H, W) frames, under the name that UniVLA reads."""
        patches = self.patch_embed["proj"](frames)
        trained = self.pos_embed[:, 1:].mT.unflatten(2, (_TRAINED_GRID, _TRAINED_GRID))
        places = functional.interpolate(trained, patches.shape[2:], mode="bicubic", antialias=True)
        leading = torch.cat([self.cls_token + self.pos_embed[:, :1], self.register_tokens], 1)
        tokens = torch.cat(
            [leading.expand(len(frames), -1, -1), (patches + places).flatten(2).mT], 1
        )
        return {"x_norm_patchtokens": self.norm(self.blocks(tokens))[:, 1 + _REGISTERS :]}
