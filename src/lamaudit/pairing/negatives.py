"""Negative triples for the violation-contrastive repair (Eq. 5)."""

from __future__ import annotations

from typing import Literal

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import random_stream
from lamaudit.pairing.edges import Edges
from lamaudit.pairing.pairings import Pairings, Triples

Negatives = Literal["redrawn", "matched"]

_ATTEMPTS = 8


def negative_triples(
    pairings: Pairings, positives: Triples, kind: Negatives, realisation: object
) -> Indices:
    """(T, 3) one negative (a, b, c) for each positive triple.

    ``redrawn`` replaces b and c, so that no side of the triple is a true successor pair, forward
    or reversed. ``matched`` keeps the recording, (a, b) and the step size, and replaces c alone.
    They come from realisations that no cell is scored on. A triple for which no draw succeeds
    borrows the negative of another.
    """
    dataset = pairings.dataset
    edges = Edges(dataset.source, dataset.target)
    a = positives.a
    negatives = np.full((len(a), 3), -1)
    for attempt in range(_ATTEMPTS):
        target = pairings.draw("destroyed", ("negatives", realisation, attempt))
        b = positives.b if kind == "matched" else target[positives.first]
        c = target[positives.second]
        clean = (c != positives.c) & (c != b) & ~edges.joins(b, c) & ~edges.joins(a, c)
        if kind == "redrawn":
            clean &= ~edges.joins(a, b)
        fill = clean & (negatives[:, 0] < 0)
        negatives[fill] = np.stack([a, b, c], axis=1)[fill]
    found = negatives[:, 0] >= 0
    if not found.any():
        raise InputError(
            "every possible negative triple keeps a true successor pair",
            "Use longer recordings, or raise --swap-nearest.",
            dataset.name,
        )
    rng = random_stream("borrowed negatives", realisation)
    negatives[~found] = negatives[rng.choice(np.flatnonzero(found), int((~found).sum()))]
    return negatives
