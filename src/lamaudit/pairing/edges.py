"""Which pairs of states really follow each other."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Indices, Mask, pair_numbers
from lamaudit.data.dataset import Dataset


class Edges:
    """A set of ordered state pairs."""

    def __init__(self, source: Indices, target: Indices) -> None:
        self._numbers = np.unique(pair_numbers(source, target))

    def holds(self, source: Indices, target: Indices) -> Mask:
        """Whether each (source, target) is in the set. The arguments broadcast."""
        wanted = pair_numbers(source, target)
        found = np.minimum(np.searchsorted(self._numbers, wanted), len(self._numbers) - 1)
        return np.asarray(self._numbers[found] == wanted)

    def joins(self, one: Indices, other: Indices) -> Mask:
        """Whether each pair is in the set, forward or reversed."""
        return self.holds(one, other) | self.holds(other, one)


def preceding(dataset: Dataset) -> Indices:
    """(N,) the transition that each one continues, or -1."""
    before = np.full(len(dataset.source), -1)
    continued = np.flatnonzero(dataset.following >= 0)
    before[dataset.following[continued]] = continued
    return before
