"""What one cell trains on, as arrays of state indices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.negatives import Negatives, negative_triples
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import TripleRule


@dataclass(frozen=True, eq=False)
class TrainingExamples:
    """T training examples, the same in number and order for every arm.

    Attributes:
        transition: (T,) the first transition of each triple.
        pair: (T, 2) its source and its target under the arm's pairing, which is reconstructed.
        triple: (T, 3) the states a, b and c.
        negative: (T, 3) a negative triple, for the repair objective.
    """

    transition: Indices
    pair: Indices
    triple: Indices
    negative: Indices | None = None


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """One cell of a stack. Cells may differ in all of this and still train together.

    Attributes:
        seed: Decides the initial weights and the order of the batches.
        examples: What the cell trains on.
        algebra_weight: ``--algebra-weight``.
        repair_margin: ``--repair-margin``.
        objective: The cell's objective, where it is not the stack's. The cells of a stack must be
            all anchored or all not.
    """

    seed: int
    examples: TrainingExamples
    algebra_weight: float = 0.1
    repair_margin: float = 1.0
    objective: str | None = None


def training_examples(
    pairings: Pairings,
    trained_on: str,
    realisation: int,
    rule: TripleRule | None = None,
    negatives: Negatives | None = None,
) -> TrainingExamples:
    """The training split under the ``real`` pairing or a ``destroyed`` realisation."""
    target = pairings.draw(trained_on, realisation)
    triples = pairings.triples(target, pairings.starts("train", rule), rule)
    return TrainingExamples(
        transition=triples.first,
        pair=np.stack([triples.a, target[triples.first]], axis=1),
        triple=np.stack([triples.a, triples.b, triples.c], axis=1),
        negative=negative_triples(pairings, triples, negatives, realisation) if negatives else None,
    )


def batch_order(examples: int, steps: int, batch: int, seed: int) -> Iterator[Indices]:
    """Each step's (batch,) example numbers: shuffled epochs, which depend on the seed alone."""
    rng = random_stream("batches", seed)
    waiting = np.empty(0, np.int64)
    for _ in range(steps):
        if (short := batch - len(waiting)) > 0:
            epochs = [rng.permutation(examples) for _ in range(-(-short // examples))]
            waiting = np.concatenate([waiting, *epochs])
        yield waiting[:batch]
        waiting = waiting[batch:]


def anchor_targets(dataset: Dataset) -> Array | None:
    """What anchoring predicts for each transition: standardised actions, else label numbers."""
    if dataset.action is not None:
        seen = dataset.action[dataset.transitions_in("train")].astype(np.float64)
        varies = np.ptp(seen, axis=0) > 0
        if varies.any():
            scaled = (dataset.action - seen.mean(axis=0))[:, varies] / seen.std(axis=0)[varies]
            return np.asarray(scaled, dtype=np.float32)
    if dataset.label is not None:
        known = np.unique(dataset.label[dataset.transitions_in("train")])
        return np.minimum(np.searchsorted(known, dataset.label), len(known) - 1).astype(np.int64)
    return None
