"""A small convolutional policy, for simulators that a CPU must serve."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.networks.backbones import output_shape, small_backbone, unit_images
from lamaudit.policy.networks.policy import Episode, Policy

_VIEW_WIDTH = 64
_HIDDEN_WIDTH = 256
_SMALLEST_SPREAD = 1e-2


class ConvolutionalPolicy(Policy):
    """One backbone a camera and the standardised proprioception, to the next ``chunk`` actions.

    A chunk is executed whole, so one frame is rendered for it. The loss is the mean absolute error,
    or the mean Euclidean distance if the actions are a model's codes (``of_codes``).
    """

    centre: Tensor
    spread: Tensor

    def __init__(
        self, data: Demonstrations, chunk: int, blind: bool = False, of_codes: bool = False
    ) -> None:
        super().__init__()
        self.context, self.horizon, self._of_codes = 1, chunk, of_codes
        cameras = 0 if blind else data.cameras
        self.trunks = nn.ModuleList(small_backbone(3) for _ in range(cameras))
        self.views = nn.ModuleList(
            nn.Sequential(
                nn.Flatten(),
                nn.Linear(output_shape(trunk, 3, data.image_size).numel(), _VIEW_WIDTH),
                nn.LayerNorm(_VIEW_WIDTH),
            )
            for trunk in self.trunks
        )
        self.register_buffer("centre", torch.tensor(data.proprio.mean(0)))
        self.register_buffer("spread", torch.tensor(data.proprio.std(0)).clamp(_SMALLEST_SPREAD))
        self.head = nn.Sequential(
            nn.Linear(cameras * _VIEW_WIDTH + data.proprio.shape[1], _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, chunk * data.actions.shape[1]),
            nn.Unflatten(1, (chunk, -1)),
        )

    def backbones(self) -> list[nn.Module]:
        return list(self.trunks)

    def forward(self, images: Tensor, proprio: Tensor) -> Tensor:
        seen = [
            view(trunk(unit_images(images[:, camera])))
            for camera, (trunk, view) in enumerate(zip(self.trunks, self.views, strict=True))
        ]
        actions: Tensor = self.head(torch.cat([*seen, (proprio - self.centre) / self.spread], 1))
        return actions

    def loss(self, images: Tensor, proprio: Tensor, actions: Tensor) -> Tensor:
        predicted = self(images[:, 0], proprio[:, 0])
        if self._of_codes:
            # Absolute errors pull as hard on every axis, so many quiet ones would drown the action.
            return torch.mean(torch.linalg.vector_norm(predicted - actions, dim=-1))
        return nn.functional.l1_loss(predicted, actions)

    def act(self, images: Tensor, proprio: Tensor, episodes: Sequence[Episode]) -> Tensor:
        return torch.clamp(self(images, proprio), -1, 1)
