"""Which states a training step embeds, and which pairs of them it encodes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.models.examples import TrainingExamples
from lamaudit.models.losses import Hinge
from lamaudit.models.objectives import Objective

NEGATIVE = "negative_"
_SIDES = ("ab", "bc", "ac", "ba")


def _pairs_read(objective: Objective, hinge: Hinge) -> dict[str, tuple[str, str]]:
    """The name of each pair that an objective encodes, and the names of its two states."""
    pairs = {"step": ("source", "target")}
    if objective.reads_triples:
        pairs |= {side: (side[0], side[1]) for side in _SIDES}
    if objective.reads_negatives:
        # The hinge on each triple reads additivity alone, so it needs no reversed pair.
        sides = _SIDES if hinge == "batch" else _SIDES[:3]
        pairs |= {NEGATIVE + side: (NEGATIVE + side[0], NEGATIVE + side[1]) for side in sides}
    return pairs


def _named_states(examples: TrainingExamples) -> dict[str, Indices]:
    # A cell without negatives may share a stack with one that has them. It ignores their codes.
    negative = examples.triple if examples.negative is None else examples.negative
    names = ("source", "target", *"abc", *(NEGATIVE + corner for corner in "abc"))
    return dict(zip(names, (*examples.pair.T, *examples.triple.T, *negative.T), strict=True))


class PairLayout:
    """The C distinct states and P distinct pairs of one example, for K cells that train together.

    Names often coincide: ``source`` is always ``a``, and the pair ``step`` is usually ``ab``.
    Each is then computed once.

    Args:
        examples: Each cell's examples.
        objectives: Each cell's objective.

    Attributes:
        states: (T, C) the state numbers of every example, one cell after another.
        state_at: The column of ``states`` for each name: ``source``, ``target``, and where they
            are read ``a``, ``b``, ``c`` and ``negative_a`` to ``negative_c``.
        pairs: The source's and the target's column for each of the P pairs.
        pair_at: The place in ``pairs`` for each name: ``step``, ``ab``, ``negative_ab`` and so on.
        pair_shares: (K, P) the share of the names that a cell reads which falls on each pair.
            Averages over codes use it, so that a cell learns the same in any stack.
    """

    def __init__(
        self, examples: Sequence[TrainingExamples], objectives: Sequence[Objective], hinge: Hinge
    ) -> None:
        read = [_pairs_read(objective, hinge) for objective in objectives]
        ends = {name: pair for pairs in read for name, pair in pairs.items()}
        named = [_named_states(one) for one in examples]

        columns: list[Indices] = []
        self.state_at: dict[str, int] = {}
        for name in dict.fromkeys(name for pair in ends.values() for name in pair):
            column = np.concatenate([states[name] for states in named])
            same = (at for at, other in enumerate(columns) if np.array_equal(column, other))
            self.state_at[name] = next(same, len(columns))
            if self.state_at[name] == len(columns):
                columns.append(column)
        self.states: Indices = np.stack(columns, axis=1)

        places = {name: (self.state_at[x], self.state_at[y]) for name, (x, y) in ends.items()}
        self.pairs = list(dict.fromkeys(places.values()))
        self.pair_at = {name: self.pairs.index(pair) for name, pair in places.items()}
        self.pair_shares = np.stack(
            [
                np.bincount([self.pair_at[name] for name in names], minlength=len(self.pairs))
                / len(names)
                for names in read
            ]
        )
