"""Which test pairs to show as examples of a code. A seeded rule draws them; nothing is picked."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices, squared_distances
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples, at_most

ENTRIES, ENTRY_USE, AXES, NEIGHBOURS = (
    f"examples.{name}" for name in ("entries", "entry-use", "axes", "neighbours")
)
PERCENTILES = (2, 25, 75, 98)
ROWS, ACROSS = 3, 4
_POOL, _AXES = 300, 2


def _along_axes(values: Floats) -> Indices:
    """(axes, 4) the rows at ``PERCENTILES`` of each main axis along which the values vary."""
    centred = values - values.mean(axis=0)
    # Power iteration from a fixed start: a full decomposition would cost more than most measures.
    basis = random_stream("example axes").standard_normal((values.shape[1], _AXES + 6))
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    places, spread, _ = np.linalg.svd(centred @ basis, full_matrices=False)
    varying = places.T[:_AXES][spread[:_AXES] > 1e-6 * np.linalg.norm(values)]
    ranks = np.round(np.array(PERCENTILES) / 100 * (len(values) - 1)).astype(int)
    return np.asarray(np.argsort(varying, axis=1)[:, ranks])


class Examples:
    """Test transitions that show what a code groups together. It gives items, and no rows.

    The items are tables of transition numbers, one row of pictures each, padded with -1:

    - ``ENTRIES``: random pairs for each of the first token's most used codebook entries.
      ``ENTRY_USE`` has each entry's number, and its share of the pairs.
    - ``AXES``: the pairs at ``PERCENTILES`` of the code's two main axes.
    - ``NEIGHBOURS``: a random pair, then the nearest codes from other recordings.
    """

    def __init__(self, samples: Samples) -> None:
        triples = samples.triples("test", "real")
        chosen = at_most(np.arange(len(triples)), _POOL, "examples")
        self._transitions = triples.first[chosen]
        self._pairs = np.stack([triples.a, triples.b], axis=1)[chosen]
        self._group = samples.dataset.group[self._transitions]

    def pairs(self) -> Indices:
        return distinct_pairs([self._pairs])

    def _table(self, rows: list[Indices]) -> Indices:
        table = np.full((len(rows), ACROSS), -1)
        for line, row in zip(table, rows, strict=True):
            line[: len(row[:ACROSS])] = self._transitions[row[:ACROSS]]
        return table

    def score(self, codes: Codes) -> Scores:
        values = codes.flat(*self._pairs.T)
        order = random_stream("examples").permutation(len(values))
        near = []
        for row, distances in zip(
            order, squared_distances(values[order[:ROWS]], values), strict=False
        ):
            others = np.flatnonzero(self._group != self._group[row])
            near.append(np.append(row, others[np.argsort(distances[others], kind="stable")]))
        scores = Scores(items={AXES: self._table(list(_along_axes(values)))})
        scores.items[NEIGHBOURS] = self._table(near)
        if codes.ids is not None:
            ids = codes.ids[codes.rows(*self._pairs.T), 0]
            entries, counts = np.unique(ids, return_counts=True)
            top = np.argsort(-counts, kind="stable")[: ROWS + 1]
            scores.items[ENTRIES] = self._table([order[ids[order] == one] for one in entries[top]])
            scores.items[ENTRY_USE] = np.stack([entries[top], counts[top] / len(ids)], axis=1)
        return scores


EXAMPLES = MeasureSpec("examples", lambda samples, _: Examples(samples))
