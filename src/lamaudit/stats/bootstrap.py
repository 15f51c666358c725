"""Intervals from resampling whole groups (recordings), whose items are not independent."""

from __future__ import annotations

import math

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.stats.paired import Interval, t_quantile

_WORKING_NUMBERS = 1 << 21


def group_weights(groups: int, draws: int, rng: np.random.Generator) -> Indices:
    """(draws, groups): how often each group is drawn. Use one array for all arms."""
    if groups == 0:
        return np.zeros((draws, 0), np.int64)
    return rng.multinomial(groups, np.full(groups, 1 / groups), size=draws)


def effective_groups(sizes: Indices | Floats) -> float:
    """Kish's count (sum n)^2 / sum n^2: how many equal groups these unequal ones are worth."""
    counts = np.asarray(sizes, dtype=np.float64)
    return float(counts.sum() ** 2 / (counts**2).sum()) if counts.any() else 0.0


def weighted_medians(values: Floats, group: Indices, weights: Indices) -> Floats:
    """(draws,): the median of ``values`` with each item repeated as often as its group was drawn.

    ``group`` numbers the columns of ``weights``. A draw that holds no item has no median and
    gives NaN, which ``bootstrap_interval`` leaves out.
    """
    medians = np.full(len(weights), np.nan)
    if not len(values):
        return medians
    order = np.argsort(values)
    ranked, owner = np.asarray(values, dtype=np.float64)[order], np.asarray(group)[order]
    groups = weights.shape[1]
    # A matrix product finds the block of ranks that holds a median; only that block is walked.
    blocks = max(1, min(math.isqrt(len(ranked)), _WORKING_NUMBERS // groups))
    width = -(-len(ranked) // blocks)
    cell = owner.astype(np.int64) * blocks + np.arange(len(ranked)) // width
    counts = np.bincount(cell, minlength=groups * blocks).reshape(groups, blocks)
    before_block = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.float64)

    def at_rank(drawn: Indices, before: Floats, rank: Floats) -> Floats:
        block = np.maximum((before[:, :-1] <= rank[:, None]).sum(axis=1) - 1, 0)
        places = np.minimum(block[:, None] * width + np.arange(width), len(ranked) - 1)
        seen = np.take_along_axis(drawn, owner[places], axis=1).cumsum(axis=1)
        rows = np.arange(len(drawn))
        within = (seen > (rank - before[rows, block])[:, None]).argmax(axis=1)
        return np.asarray(ranked[places[rows, within]])

    chunk = max(1, _WORKING_NUMBERS // max(width, blocks, groups))
    for start in range(0, len(weights), chunk):
        drawn = weights[start : start + chunk]
        before = drawn.astype(np.float64) @ before_block
        total = before[:, -1]
        middle = at_rank(drawn, before, (total - 1) // 2) + at_rank(drawn, before, total // 2)
        medians[start : start + chunk] = np.where(total > 0, middle / 2, np.nan)
    return medians


def bootstrap_interval(
    estimate: float, replicates: Floats, groups: float, confidence: float = 0.95
) -> Interval | None:
    """estimate +/- t(G - 1) sqrt(G / (G - 1)) sd(replicates); None with under two groups.

    A percentile interval is too short for the 5 to 20 recordings of a usual test split: it takes
    the spread as known, and resampling G groups shrinks the variance by (G - 1) / G. This one
    undoes both. Where groups differ in size, pass ``effective_groups`` as G. The interval is
    symmetric, so take logarithms first for errors and folds.
    """
    finite = np.asarray(replicates, dtype=np.float64)
    finite = finite[np.isfinite(finite)]
    if groups < 2 or len(finite) < 2 or not math.isfinite(estimate):
        return None
    spread = float(finite.std(ddof=1)) if np.ptp(finite) else 0.0
    half = t_quantile(confidence, groups - 1) * math.sqrt(groups / (groups - 1)) * spread
    return float(estimate - half), float(estimate + half)
