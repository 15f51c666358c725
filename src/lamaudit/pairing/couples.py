"""The few held-out transitions on which a model itself is tried, two by two."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset

MOST_COUPLES = 64


def _of_split(dataset: Dataset, split: str) -> Indices:
    rng = random_stream("couples") if split == "test" else random_stream("couples", split)
    every = dataset.transitions_in(split)
    chosen = rng.permutation(every)[: 2 * min(MOST_COUPLES, len(every) // 2)]
    return dataset.pairs(chosen[np.argsort(dataset.group[chosen], kind="stable")].reshape(2, -1))


def draw_couples(dataset: Dataset, splits: tuple[str, ...] = ("test",)) -> Indices:
    """(2, C, 2) two lists of real pairs. The pairs in one place exchange their codes.

    They are of one split, and from different recordings unless one holds over half of its sample.
    The draw depends on the data alone, so every model and every route gets the same.
    """
    return np.concatenate([_of_split(dataset, split) for split in splits], axis=1)
