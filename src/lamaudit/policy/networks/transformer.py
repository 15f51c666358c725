"""LIBERO's behaviour-cloning transformer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, distributions, nn
from torch.distributions import MixtureSameFamily
from torch.nn import functional

from lamaudit.policy.networks.augmentation import augment
from lamaudit.policy.networks.backbones import output_shape, resnet_backbone
from lamaudit.policy.networks.policy import Episode, Policy

WIDTH = 64
LANGUAGE_WIDTH = 768
_HEADS, _HEAD_WIDTH, _MLP_WIDTH, _DROPOUT = 6, 64, 256, 0.1
_MODES, _MIXTURE_WIDTH, _SMALLEST_SD = 5, 1024, 1e-4
_LAYERS, _CONTEXT, _TIME_BASE = 4, 10, 10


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
        # Written out, since on a GPU the gradient of the fused attention does not repeat.
        scores = (query @ key.mT * _HEAD_WIDTH**-0.5).masked_fill(~visible, -torch.inf)
        attended = scores.softmax(-1) @ value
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
        # In float32 whatever the layers ran in, since a narrow mode's likelihood is sensitive.
        means = self.means(hidden).float().tanh().unflatten(-1, (_MODES, -1))
        spreads = functional.softplus(self.spreads(hidden).float()).view_as(means) + _SMALLEST_SD
        # Unchecked, since a check waits for the device; training watches the loss instead.
        return distributions.MixtureSameFamily(
            distributions.Categorical(logits=self.logits(hidden).float(), validate_args=False),
            distributions.Independent(distributions.Normal(means, spreads, validate_args=False), 1),
            validate_args=False,
        )


# LIBERO's names for the tensors, and ours. What is left out is a constant or a second name.
_OFFICIAL_NAMES = {
    r"resnet18_base\.0": "backbone.conv1",
    r"resnet18_base\.1": "backbone.bn1",
    **{f"block_{n + 1}": f"backbone.layer{n // 2 + 1}.{n % 2}" for n in range(4)},
    **{f"lang_proj{n + 1}": f"films.{n}" for n in range(4)},
    r"projection_layer\.spatial_softmax\._spatial_conv": "keypoints",
    r"projection_layer\.projection": "projection",
    r"language_encoder\.projection\.0": "instruction",
    r"extra_encoder\.encoders\.(\d)\.0": r"proprio.\1",
    r"temporal_transformer\.(layers\.\d)\.0\.norm": r"\1.attention_norm",
    r"temporal_transformer\.(layers\.\d)\.1\.qkv": r"\1.qkv",
    r"temporal_transformer\.(layers\.\d)\.1\.output_layer\.0": r"\1.merge",
    r"temporal_transformer\.(layers\.\d)\.2\.norm": r"\1.mlp_norm",
    r"temporal_transformer\.(layers\.\d)\.3\.net": r"\1.mlp",
    r"policy_head\.share": "head.trunk",
    r"policy_head\.mean_layer": "head.means",
    r"policy_head\.logstd_layer": "head.spreads",
    r"policy_head\.logits_layer": "head.logits",
}


def from_official_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors of LIBERO's ``BCTransformerPolicy``, under our names."""
    return {
        re.sub(theirs, ours, name): tensor
        for name, tensor in weights.items()
        for theirs, ours in _OFFICIAL_NAMES.items()
        if re.search(theirs, name)
    }


class TransformerPolicy(Policy):
    """A causal transformer over ten steps of tokens: instruction, proprioception and cameras.

    Args:
        language: (768,) the embedding of the task's instruction.
        proprio_parts: The widths of the parts of the proprioception, one token each.
    """

    language: Tensor
    timescales: Tensor

    def __init__(
        self,
        language: Tensor,
        cameras: int,
        image_size: tuple[int, int],
        proprio_parts: Sequence[int],
        action_width: int,
    ) -> None:
        super().__init__()
        self.context = self.horizon = _CONTEXT
        self.proprio_parts = list(proprio_parts)
        self.register_buffer("language", language)
        timescales = _TIME_BASE ** (torch.arange(0, WIDTH, 2) / WIDTH)
        self.register_buffer("timescales", timescales, persistent=False)
        self.encoders = nn.ModuleList(CameraEncoder(image_size) for _ in range(cameras))
        self.instruction = nn.Linear(LANGUAGE_WIDTH, WIDTH)
        self.proprio = nn.ModuleList(nn.Linear(width, WIDTH) for width in proprio_parts)
        self.layers = nn.ModuleList(TransformerLayer() for _ in range(_LAYERS))
        self.head = MixtureHead(action_width)

    def backbones(self) -> list[nn.Module]:
        return [encoder.get_submodule("backbone") for encoder in self.encoders]

    def leave_features_unchanged(self) -> None:
        for encoder in self.encoders:
            for parameter in encoder.get_submodule("films").parameters():
                nn.init.zeros_(parameter)

    def load_official(self, weights: Mapping[str, Tensor]) -> None:
        """Take every weight from the state dict of LIBERO's ``BCTransformerPolicy``."""
        self.load_state_dict({**from_official_names(weights), "language": self.language})

    def _tokens(self, images: Tensor, proprio: Tensor) -> Tensor:
        """(B, T, tokens, width) from uint8 (B, T, cameras, H, W, 3) and (B, T, P)."""
        batch, steps = proprio.shape[:2]
        parts = proprio.split(self.proprio_parts, -1)
        tokens = [self.instruction(self.language).expand(batch, steps, -1)]
        tokens += [embed(part) for embed, part in zip(self.proprio, parts, strict=True)]
        if len(self.encoders):
            views = images.flatten(1, 2).movedim(-1, -3).float() / 255
            views = (augment(views) if self.training else views).unflatten(1, (steps, -1))
            for camera, encoder in enumerate(self.encoders):
                token = encoder(views[:, :, camera].flatten(0, 1), self.language)
                tokens.append(token.unflatten(0, (batch, steps)))
        return torch.stack(tokens, 2)

    def _attend(self, tokens: Tensor) -> Tensor:
        """(B, T, width) the instruction token's output at each step."""
        steps, each = tokens.shape[1:3]
        time = torch.arange(steps, device=tokens.device)
        angles = time[:, None] / self.timescales
        sequence = (tokens + torch.cat([angles.sin(), angles.cos()], -1)[:, None]).flatten(1, 2)
        when = time[:, None].expand(-1, each).flatten()
        for layer in self.layers:
            sequence = layer(sequence, when[:, None] >= when)
        return sequence[:, ::each]

    def forward(self, images: Tensor, proprio: Tensor) -> MixtureSameFamily:
        mixture: MixtureSameFamily = self.head(self._attend(self._tokens(images, proprio)))
        return mixture

    def loss(self, images: Tensor, proprio: Tensor, actions: Tensor) -> Tensor:
        likelihood: Tensor = self(images, proprio).log_prob(actions)
        return -likelihood.mean()

    def predict(
        self, images: Tensor, proprio: Tensor, episodes: Sequence[Episode]
    ) -> MixtureSameFamily:
        """The distribution of each episode's next action; each episode remembers the step."""
        tokens = self._tokens(images[:, None], proprio[:, None])
        for episode, token in zip(episodes, tokens, strict=True):
            episode.memory = [*episode.memory, token][-self.context :]
        history = torch.stack([torch.cat(episode.memory) for episode in episodes])
        mixture: MixtureSameFamily = self.head(self._attend(history)[:, -1])
        return mixture

    def act(self, images: Tensor, proprio: Tensor, episodes: Sequence[Episode]) -> Tensor:
        mixture = self.predict(images, proprio, episodes)
        modes = mixture.component_distribution
        weights, means, spreads = (
            part.cpu().double().numpy()
            for part in (mixture.mixture_distribution.probs, modes.mean, modes.stddev)
        )
        actions = []
        for row, episode in enumerate(episodes):
            mode = episode.noise.choice(weights.shape[1], p=weights[row] / weights[row].sum())
            actions.append(episode.noise.normal(means[row, mode], spreads[row, mode]))
        return torch.from_numpy(np.stack(actions)[:, None]).float()
