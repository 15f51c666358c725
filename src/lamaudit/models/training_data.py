"""An arm's training data, as a torch Dataset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Indices
from lamaudit.models.examples import batch_order
from lamaudit.models.observations import Observations
from lamaudit.pairing.context import context_states


class TrainingData(torch.utils.data.Dataset[dict[str, Tensor]]):
    """Pairs and triples of the training recordings, already destroyed where the arm says so.

    An item is a dict of observations (features, or frames read on demand):

    - ``source`` and ``target``: the pair to reconstruct.
    - ``a``, ``b`` and ``c``: the triple for the algebraic loss; ``a`` is the source.
    - ``negative_a``, ``negative_b`` and ``negative_c``, for the ``repair`` objective.
    - With ``context`` frames: ``context``, those of the pair to reconstruct, oldest first; and
      ``context_ab``, ``context_bc``, ``context_ac`` and ``context_ba`` (``negative_context_ab``
      and so on), those of the triple's pairs.

    For the ``anchor`` objectives it also has ``anchor``: the standardised actions of the real
    transition, or the number of its label. All arms have the same sources in the same order.

    Attributes:
        states: For each of those names, the state (or the context's states) of every item.
    """

    def __init__(
        self,
        observe: Observations,
        states: Mapping[str, Indices],
        anchors: Array | None = None,
        context: int = 0,
    ) -> None:
        self.states = dict(states)
        if context:
            assert observe.timeline is not None
            self.states |= context_states(states, observe.timeline, context)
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
        parts = {name: states[chosen] for name, states in self.states.items()}
        wanted = np.concatenate([part.ravel() for part in parts.values()])
        distinct, places = np.unique(wanted, return_inverse=True)
        seen = self._observe(distinct, device)[torch.from_numpy(places).to(device)]
        pieces = seen.split([part.size for part in parts.values()])
        batch = {
            name: piece.unflatten(0, part.shape)
            for (name, part), piece in zip(parts.items(), pieces, strict=True)
        }
        if self._anchors is not None:
            batch["anchor"] = torch.from_numpy(self._anchors[chosen]).to(device)
        return batch

    def batches(
        self, steps: int, size: int, seed: int, device: str = "cpu"
    ) -> Iterator[dict[str, Tensor]]:
        """``steps`` batches from shuffled epochs. The arms of a seed share their order."""
        for items in batch_order(len(self), steps, size, seed):
            yield self.batch(items, device)
