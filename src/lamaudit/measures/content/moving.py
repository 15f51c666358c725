"""Signs of a copy that is switched off on still frames, from pairs that move.

For three frames a, b and c in a row, a copy of either frame is still there in the backward code
z(b, a), and in the residual z(a, b) + z(b, c) - z(a, c). A code of the change's direction turns
over in the first, and one that grows with the change cancels in the second.
"""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.content.steps import Steps, energy, products, share_held
from lamaudit.measures.fitting.probe import Guess, Probe
from lamaudit.measures.fitting.ridge import BySplit, Ridge
from lamaudit.measures.measure import add_ratio
from lamaudit.measures.samples import Samples

MOVING_STATE_SHARE = "moving_state_share"
BACKWARD, IN_RESIDUAL = f"{MOVING_STATE_SHARE}.backward", f"{MOVING_STATE_SHARE}.residual"
OF_ANY_FORM = f"{MOVING_STATE_SHARE}.any_form"
"""Test items with no row."""

_ACTION_AXES = 8


def _beyond(rows: Floats, known: Floats) -> Floats:
    """What a least-squares fit from ``known`` leaves of these rows."""
    return np.asarray(rows - known @ np.linalg.lstsq(known, rows, rcond=1e-6)[0])


class MovingState:
    """With r the residual, and p a ridge from the source's features to z(a, b) - g(action):

        moving_state_share = Cov(p(a), z(a, b) + z(b, a)) / 2 Var z(a, b)
        backward           = Cov(p(a), z(b, a)) / Var z(a, b)
        in the residual    = Cov(p(a), r) / Var z(a, b)
        of any form        = Cov(z(b, a), r) / Var z(a, b), or with z(c, b) if that is more

    The last needs no features, so it sees a copy that no ridge finds. It also counts a code of
    which things moved. What the size of the change explains is left out of all four. The last also
    leaves out what g(action) explains, and what stays in z(b, b).

    Attributes:
        pairs: The pairs that it needs, all of which other measures ask for anyway.
    """

    def __init__(self, samples: Samples, steps: Steps) -> None:
        self._steps, dataset, tested = steps, samples.dataset, steps.transitions["test"]
        self._chosen = np.isin(tested, samples.first_steps("test"))
        first = tested[self._chosen]
        second = dataset.following[first]
        a, b, c = dataset.source[first], dataset.target[first], dataset.target[second]
        ends = {"ba": (b, a), "bc": (b, c), "ac": (a, c), "bb": (b, b)} if len(first) else {}
        self.pairs: dict[str, Indices] = {name: np.stack(two, 1) for name, two in ends.items()}
        _, self._has_next, self._next = np.intersect1d(second, first, return_indices=True)

    def _items(self, top: Floats, variance: Floats, rows: Indices | slice = slice(None)) -> Floats:
        """(2, n) for every test pair, from values for these rows of the chosen ones."""
        items = np.zeros((2, len(self._chosen)))
        items[:, np.flatnonzero(self._chosen)[rows]] = top, variance[rows]
        return items

    def add(self, scores: Scores, code: BySplit, axes: Ridge, g: Guess, of_target: bool) -> None:
        """Add the four numbers.

        Args:
            code: The centred codes of the ``test`` pairs, and of ``pairs``.
            g: g(action) in every split, along the code's ``axes``.
            of_target: Whether a copy of the target is looked for too.
        """
        if not self.pairs:
            return
        chosen, of_action = self._chosen, {split: fits.mean(axis=0) for split, fits in g.items()}
        residual: Floats
        forward, backward = code["test"][chosen], code["ba"]
        variance, residual = energy(forward), forward + code["bc"] - code["ac"]
        sizes = self._steps.sizes["test"][chosen]
        known: Floats = np.vander(sizes / (sizes.max() or 1), 3)
        scene = 0 * backward
        if not axes.is_constant:
            probe = Probe({split: rows - of_action[split] for split, rows in axes.rows.items()})
            found = probe.blend([probe.ridge(self._steps.source)])["test"][0, chosen]
            scene = axes.unit * _beyond(found, known) @ axes.axes.T
        both_ways = self._items(products(scene, forward + backward) / 2, variance)
        add_ratio(scores, MOVING_STATE_SHARE, {"test": both_ways})
        scores.items[BACKWARD] = self._items(products(scene, backward), variance)
        scores.items[IN_RESIDUAL] = self._items(products(scene, residual), variance)

        scaled, spreads, _ = np.linalg.svd(of_action["test"][chosen], full_matrices=False)
        known = np.hstack([known, (scaled * spreads)[:, :_ACTION_AXES]])
        residual -= share_held(residual, code["bb"]) * code["bb"]
        backward, residual = _beyond(backward, known), _beyond(residual, known)
        ends = [self._items(products(backward, residual), variance)]
        if of_target and len(rows := self._has_next):
            ends += [self._items(products(backward[self._next], residual[rows]), variance, rows)]
        scores.items[OF_ANY_FORM] = max(ends, key=lambda end: end[0].sum() / (end[1].sum() or 1))
