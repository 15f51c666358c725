"""The quick checks: whether a pair's code depends on chance, or on the rest of its batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.measures.codes import flatten
from lamaudit.models.tokens import are_tokens

_PAIRS, _REORDERED = 32, 15
_OF_SPREAD, _LEAST_ROUNDING = 1e-3, 1e-5
# A batch of another size runs on other kernels, whose rounding grows through a deep network.
_REORDERED_SHARE, _REORDERED_SHARE_IN_HALF = 0.05, 0.25


class Fault(NamedTuple):
    """A failed check, under the name that ``lamaudit check`` gives it."""

    check: str
    cause: str
    remedy: str


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _compared(usual: Array, other: Array) -> tuple[Floats, float, float]:
    """(n, width) absolute differences, and the size and the spread of the usual code's numbers."""
    if are_tokens(usual):
        return flatten(1.0 * (usual != other)), 1, 1
    first, second = (flatten(np.asarray(rows, np.float64)) for rows in (usual, other))
    spread = _root_mean_square(first - first.mean(axis=0))
    return np.abs(first - second), _root_mean_square(first), spread


def _differs(usual: Array, other: Array, rounding: float) -> bool:
    """For batches of one shape, which round alike. One row may lie on a quantiser's boundary."""
    differences, size, spread = _compared(usual, other)
    by_row = np.sort(np.sqrt(np.mean(differences**2, axis=1)))
    allowed = _OF_SPREAD * spread + max(2 * rounding, _LEAST_ROUNDING) * size
    return _root_mean_square(by_row[: max(1, len(by_row) - 1)]) > allowed


def _differs_grossly(usual: Array, other: Array, rounding: float) -> bool:
    """For batches of two shapes. The median passes over tokens that rounding has flipped."""
    differences, size, _ = _compared(usual, other)
    share = _REORDERED_SHARE_IN_HALF if rounding > _LEAST_ROUNDING else _REORDERED_SHARE
    return float(np.median(differences)) > share * size


def find_fault(
    codes: Callable[[Indices, int], Mapping[str, Array]],
    pairs: Indices,
    rounding: Callable[[], float],
) -> Fault | None:
    """Encode some of the (P, 2) ``pairs`` again under another seed, and in other batches.

    Args:
        codes: Gives the code levels of some pairs, under a seed of the global generators.
        rounding: Gives the relative spacing of the model's floats, once it has run.
    """
    pairs = pairs[np.unique(np.linspace(0, len(pairs) - 1, _PAIRS).astype(int))]
    usual = codes(pairs, 0)

    def differing(
        other: Mapping[str, Array], rows: Indices, differs: Callable[[Array, Array, float], bool]
    ) -> str | None:
        for level, values in usual.items():
            mine, theirs = values[rows], other[level]
            if mine.shape != theirs.shape or differs(mine, theirs, rounding()):
                return f"the model's code level {level!r}" if level else "the model's code"
        return None

    every = np.arange(len(pairs))
    if code := differing(codes(pairs, 1), every, _differs):
        return Fault(
            "deterministic",
            f"{code} is random: the same pairs give other codes, even in evaluation mode",
            "Return the mean of a distribution and not a sample, and turn off noise and dropout.",
        )
    # Each half stays in its place, among copies of one pair.
    is_odd = every % 2 == 1
    even, odd = (codes(np.where(gone[:, None], pairs[-1], pairs), 0) for gone in (is_odd, ~is_odd))
    among_others = {level: np.array(values) for level, values in even.items()}
    for level, values in among_others.items():
        values[is_odd] = odd[level][is_odd]
    reordered = every[::-1][:_REORDERED]
    if code := differing(among_others, every, _differs) or differing(
        codes(pairs[reordered], 0), reordered, _differs_grossly
    ):
        return Fault(
            "batch-independent",
            f"{code} for a pair depends on the rest of its batch, or on its place there",
            "Look for statistics over the first axis, batch normalisation without running "
            "statistics, or attention without batch_first=True.",
        )
    return None
