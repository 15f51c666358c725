"""What behaviour cloning and rollouts ask of a policy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn


@dataclass
class Episode:
    """What a policy keeps within one rollout: its own noise, and what it has seen."""

    noise: np.random.Generator
    memory: list[Tensor] = field(default_factory=list)


class Policy(nn.Module, ABC):
    """Learns from ``context`` observations and ``horizon`` actions that start at one step."""

    context: int
    horizon: int

    @abstractmethod
    def backbones(self) -> list[nn.Module]:
        """Each camera's trunk, which pretrained tensors are copied into."""

    def leave_features_unchanged(self) -> None:
        """Start whatever acts between a trunk's layers as the identity."""

    @abstractmethod
    def loss(self, images: Tensor, proprio: Tensor, actions: Tensor) -> Tensor:
        """From uint8 (B, context, cameras, H, W, 3), (B, context, P) and (B, horizon, A)."""

    @abstractmethod
    def act(self, images: Tensor, proprio: Tensor, episodes: Sequence[Episode]) -> Tensor:
        """The (B, k, A) next actions of B episodes in step, from one observation of each."""
