"""Comparisons of true with false pairs or triples, and the win rate that they give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats, Indices, Mask

FEWEST_A_SIDE = 10
_TIE = 1e-6


@dataclass(frozen=True)
class PairedComparison:
    """M comparisons of true states with false ones.

    Attributes:
        true: (M, 2) pairs or (M, 3) triples of states.
        false: Their negatives.
        weight: (M, 2) each comparison's weight among the nearer and among the farther negatives.
        group: (M,) the independent unit that it comes from.
    """

    true: Indices
    false: Indices
    weight: Floats
    group: Indices

    def only(self, keep: Mask) -> PairedComparison:
        return PairedComparison(
            self.true[keep], self.false[keep], self.weight[keep], self.group[keep]
        )

    @property
    def is_usable(self) -> bool:
        """Whether both sides have enough transitions to stand for half of the result."""
        return bool(self.weight.sum(axis=0).min() >= FEWEST_A_SIDE)

    @property
    def balanced(self) -> Floats:
        """(M,) weights that give each side one half."""
        return np.asarray((self.weight / self.weight.sum(axis=0)).mean(axis=1))

    def win_counts(self, lead: Floats) -> Floats:
        """(groups, 2, 2): the wins and the comparisons of each group, on each side.

        ``lead`` is by how much each true one scored above its negative. A tie is half a win.
        """
        wins = 0.5 + 0.5 * np.sign(lead) * (np.abs(lead) > _TIE)
        groups, member = np.unique(self.group, return_inverse=True)
        sums = np.zeros((len(groups), 2, 2))
        np.add.at(sums, member, np.stack([wins[:, None] * self.weight, self.weight], axis=1))
        return sums


def win_rates(counts: Floats, weights: Indices) -> Floats:
    """The mean of the two sides' win rates, for each row of group ``weights``.

    A score that only rises, or only falls, with distance wins one side and loses the other: 50%.
    A row that leaves a side empty gives NaN.
    """
    wins, totals = weights @ counts[:, 0], weights @ counts[:, 1]
    rates = np.divide(wins, totals, out=np.full(wins.shape, np.nan), where=totals > 0)
    return np.asarray(rates.mean(axis=-1))


def win_rate(counts: Floats) -> float:
    """The win rate over all groups."""
    return float(win_rates(counts, np.ones(len(counts), np.int64)))
