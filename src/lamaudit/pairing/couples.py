"""The few test transitions on which a model itself is tried, two by two."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset

MOST_COUPLES = 64


def draw_couples(dataset: Dataset) -> Indices:
    """(2, C, 2) two lists of real test pairs. The pairs in one place exchange their codes.

    They are from different recordings, unless one recording holds over half of the sample. The
    draw depends on the data alone, so every model and every route gets the same.
    """
    rng, test = random_stream("couples"), dataset.transitions_in("test")
    chosen = rng.permutation(test)[: 2 * min(MOST_COUPLES, len(test) // 2)]
    chosen = chosen[np.argsort(dataset.group[chosen], kind="stable")].reshape(2, -1)
    return dataset.pairs(chosen)
