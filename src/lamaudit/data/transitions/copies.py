"""Keeping copies of a recording in one split."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.data.read_log import some
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.splits import assign_splits

STRADDLING = "near-copies-across-splits"
_FEW = 10


def joined(groups: Indices, pairs: Indices) -> Indices:
    """(R,) the groups, once those of each of the (P, 2) pairs of recordings are one."""
    from scipy.sparse import coo_array  # Slow to import, and most data never gets here.
    from scipy.sparse.csgraph import connected_components

    size = int(groups.max()) + 1
    ends = groups[pairs].T.astype(np.int32)  # Older SciPy gives wrong groups for 64-bit indices.
    links = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.int64)


def too_few_left(left: int, before: int) -> bool:
    """Whether a held-out split cannot spare the recordings that have a copy elsewhere."""
    return left < min(_FEW, before / 2)


def drawn_anew(
    names: Sequence[str], groups: Indices, pairs: Indices, settings: SplitSettings
) -> tuple[Array, Indices]:
    """New splits and groups, in which each of these pairs of recordings counts as one."""
    return assign_splits(names, settings, groups=[str(one) for one in joined(groups, pairs)])


def listed(names: Sequence[str], pairs: Indices) -> str:
    """The first few pairs, for a message."""
    distinct = np.unique(np.sort(pairs, axis=1), axis=0)
    return some(" and ".join(names[one] for one in pair) for pair in distinct)


def straddling_message(names: Sequence[str], pairs: Indices) -> str:
    """The ``STRADDLING`` warning about these pairs."""
    return (
        f"Near-copies lie in different splits: {listed(names, pairs)}. What is fitted on one is "
        "then tested on its copy, which flatters every score. Remove the copies, or give them "
        "one `group`. Splits that came with the data are drawn anew by --resplit, in a new --out."
    )
