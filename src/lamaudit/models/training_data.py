"""An arm's training data, as a torch Dataset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Indices
from lamaudit.models.examples import batch_order
from lamaudit.models.observations import Observations


class TrainingData(torch.utils.data.Dataset[dict[str, Tensor]]):
    """Pairs and triples of the training recordings, already destroyed where the arm says so.

    An item is a dict of observations (features, or frames read on demand):

    - ``source`` and ``target``: the pair to reconstruct.
    - ``a``, ``b`` and ``c``: the triple for the algebraic loss; ``a`` is the source.
    - ``negative_a``, ``negative_b`` and ``negative_c``, for the ``repair`` objective.

    For the ``anchor`` objectives it also has ``anchor``: the standardised actions of the real
    transition, or the number of its label. All arms have the same sources in the same order.

    Attributes:
        states: For each of those names, the state of every item.
    """

    def __init__(
        self, observe: Observations, states: Mapping[str, Indices], anchors: Array | None = None
    ) -> None:
        self.states = dict(states)
        self._observe, self._anchors = observe, anchors

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one observation, such as (384,) or (3, 64, 64)."""
        return tuple(self._observe(self.states["source"][:1]).shape[1:])

    def __len__(self) -> int:
        return len(self.states["source"])

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {name: part[0] for name, part in self.batch([index]).items()}

    def batch(self, items: Sequence[int] | Indices, device: str = "cpu") -> dict[str, Tensor]:
        """Several items, stacked. A frame that they share is read once."""
        chosen = np.asarray(items)
        wanted = np.concatenate([states[chosen] for states in self.states.values()])
        distinct, places = np.unique(wanted, return_inverse=True)
        seen = self._observe(distinct, device)[torch.from_numpy(places).to(device)]
        batch = dict(zip(self.states, seen.split(len(chosen)), strict=True))
        if self._anchors is not None:
            batch["anchor"] = torch.from_numpy(self._anchors[chosen]).to(device)
        return batch

    def batches(
        self, steps: int, size: int, seed: int, device: str = "cpu"
    ) -> Iterator[dict[str, Tensor]]:
        """``steps`` batches from shuffled epochs. The arms of a seed share their order."""
        for items in batch_order(len(self), steps, size, seed):
            yield self.batch(items, device)
