"""A policy that predicts a latent action model's code, and maps that code to actions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lamaudit.core.arrays import Floats
from lamaudit.measures.fitting.ridge import ridge_from_few
from lamaudit.policy.networks.policy import Episode, Policy

# The code is not standardised, and enough labels can read the action from its quietest axes.
_PENALTIES = np.geomspace(10, 1e-8, 19)


class CodePolicy(Policy):
    """Any policy whose actions are codes, followed by a ridge from the code to real actions.

    Args:
        codes: (labels, width) the codes of the labelled transitions.
        actions: (labels, k, A) the actions of each that are to be taken for one observation.
    """

    weights: Tensor
    level: Tensor

    def __init__(self, of_codes: Policy, codes: Floats, actions: Floats) -> None:
        super().__init__()
        self.of_codes, self.context, self.horizon = of_codes, of_codes.context, of_codes.horizon
        width, wanted = codes.shape[1], actions.reshape(len(actions), -1).astype(float)
        # The ridge is affine, so its values at the origin and on each axis give all of it.
        level, on_axes = ridge_from_few(
            codes.astype(float), wanted, [np.zeros(width), np.eye(width)], _PENALTIES
        )
        self.register_buffer("weights", torch.tensor(on_axes - level, dtype=torch.float32))
        self.register_buffer("level", torch.tensor(level, dtype=torch.float32))
        self._action_shape = actions.shape[1:]

    def backbones(self) -> list[nn.Module]:
        return self.of_codes.backbones()

    def loss(self, images: Tensor, proprio: Tensor, actions: Tensor) -> Tensor:
        return self.of_codes.loss(images, proprio, actions)

    def act(self, images: Tensor, proprio: Tensor, episodes: Sequence[Episode]) -> Tensor:
        code = self.of_codes.act(images, proprio, episodes)[:, 0].to(self.weights.device)
        return (code @ self.weights + self.level).clamp(-1, 1).reshape(-1, *self._action_shape)
