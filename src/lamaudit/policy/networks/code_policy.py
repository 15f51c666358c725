"""A policy that predicts a latent action model's code, and maps that code to actions."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lamaudit.policy.code_map import CodeMap
from lamaudit.policy.networks.policy import Episode, Policy


class CodePolicy(Policy):
    """Any policy whose actions are codes, followed by a map from the code to real actions."""

    def __init__(self, of_codes: Policy, to_actions: CodeMap) -> None:
        super().__init__()
        self.of_codes, self.context, self.horizon = of_codes, of_codes.context, of_codes.horizon
        self._to_actions = to_actions

    def backbones(self) -> list[nn.Module]:
        return self.of_codes.backbones()

    def loss(self, images: Tensor, proprio: Tensor, actions: Tensor) -> Tensor:
        return self.of_codes.loss(images, proprio, actions)

    def act(self, images: Tensor, proprio: Tensor, episodes: Sequence[Episode]) -> Tensor:
        code = self.of_codes.act(images, proprio, episodes)[:, 0]
        return torch.from_numpy(self._to_actions(code.cpu().numpy(), proprio.cpu().numpy())).float()
