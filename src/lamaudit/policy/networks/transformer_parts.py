"""The layers of LIBERO's behaviour-cloning transformer."""

from __future__ import annotations

import torch
from torch import Tensor, distributions, nn
from torch.nn import functional

from lamaudit.policy.networks.backbones import output_shape, resnet_backbone

WIDTH = 64
LANGUAGE_WIDTH = 768
_HEADS, _HEAD_WIDTH, _MLP_WIDTH, _DROPOUT = 6, 64, 256, 0.1
_MODES, _MIXTURE_WIDTH, _SMALLEST_SD = 5, 1024, 1e-4


class CameraEncoder(nn.Module):
    """A ResNet trunk, modulated by the instruction after each block, read out as keypoints."""

    grid: Tensor

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.backbone = resnet_backbone(3)
        self.films = nn.ModuleList(nn.Linear(LANGUAGE_WIDTH, 2 * c) for c in (64, 64, 128, 128))
        channels, height, width = output_shape(self.backbone, 3, size)
        self.keypoints = nn.Conv2d(channels, WIDTH // 2, 1)
        self.projection = nn.Linear(WIDTH, WIDTH)
        axes = torch.linspace(-1, 1, height), torch.linspace(-1, 1, width)
        self.register_buffer("grid", torch.cartesian_prod(*axes), persistent=False)

    def forward(self, images: Tensor, language: Tensor) -> Tensor:
        *stem, first_stage, second_stage = self.backbone
        maps = images
        for layer in stem:
            maps = layer(maps)
        blocks = [*first_stage.children(), *second_stage.children()]
        for block, film in zip(blocks, self.films, strict=True):
            shift, gain = film(language)[..., None, None].chunk(2, -3)
            maps = (1 + gain) * block(maps) + shift
        positions = self.keypoints(maps).flatten(2).softmax(-1) @ self.grid
        token: Tensor = self.projection(positions.transpose(1, 2).flatten(1))
        return token


class TransformerLayer(nn.Module):
    """Pre-norm attention and MLP; the MLP branch is dropped whole for a tenth of the samples."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * _HEADS * _HEAD_WIDTH, bias=False)
        self.merge = nn.Linear(_HEADS * _HEAD_WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, _MLP_WIDTH),
            nn.GELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(_MLP_WIDTH, WIDTH),
            nn.Dropout(_DROPOUT),
        )

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        heads = self.qkv(self.attention_norm(tokens)).unflatten(-1, (3, _HEADS, _HEAD_WIDTH))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, visible)
        merged = self.merge(attended.transpose(1, 2).flatten(2))
        tokens = tokens + functional.dropout(merged, _DROPOUT, self.training)
        branch: Tensor = self.mlp(self.mlp_norm(tokens))
        kept = functional.dropout(tokens.new_ones(len(tokens), 1, 1), _DROPOUT, self.training)
        return tokens + kept * branch


class MixtureHead(nn.Module):
    """A mixture of diagonal Gaussians over one action."""

    def __init__(self, action_width: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(WIDTH, _MIXTURE_WIDTH),
            nn.ReLU(),
            nn.Linear(_MIXTURE_WIDTH, _MIXTURE_WIDTH),
            nn.ReLU(),
            nn.Linear(_MIXTURE_WIDTH, _MIXTURE_WIDTH),
        )
        self.means = nn.Linear(_MIXTURE_WIDTH, _MODES * action_width)
        self.spreads = nn.Linear(_MIXTURE_WIDTH, _MODES * action_width)
        self.logits = nn.Linear(_MIXTURE_WIDTH, _MODES)

    def forward(self, token: Tensor) -> distributions.MixtureSameFamily:
        hidden = self.trunk(token)
        means = self.means(hidden).tanh().unflatten(-1, (_MODES, -1))
        spreads = functional.softplus(self.spreads(hidden)).view_as(means) + _SMALLEST_SD
        # Unchecked, since a check waits for the device; training watches the loss instead.
        return distributions.MixtureSameFamily(
            distributions.Categorical(logits=self.logits(hidden), validate_args=False),
            distributions.Independent(distributions.Normal(means, spreads, validate_args=False), 1),
            validate_args=False,
        )
