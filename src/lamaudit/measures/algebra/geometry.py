"""Fig. 2: how the errors vary with the shape of a triple, and with how far the swap reached."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.algebra.destruction import steps_moved
from lamaudit.measures.algebra.errors import Residuals, norms, residuals
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import PAIRINGS

BINS = 5


def _ranks(values: Floats) -> Floats:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[place])


def rank_correlation(one: Floats, other: Floats) -> float | None:
    """Spearman's correlation; None where either side is constant."""
    if np.ptp(one) == 0 or np.ptp(other) == 0:
        return None
    return float(np.corrcoef(_ranks(one), _ranks(other))[0, 1])


def _binned(position: Floats, found: Residuals) -> Iterator[dict[str, float]]:
    for part in np.array_split(np.argsort(position, kind="stable"), BINS):
        low, middle, high = np.quantile(found.errors[part], [0.25, 0.5, 0.75])
        yield {
            "position": float(np.median(position[part])),
            "error": middle,
            "error_q25": low,
            "error_q75": high,
            "numerator": float(np.median(found.numerator[part])),
            "normaliser": float(np.median(found.normaliser[part])),
        }


class Geometry:
    """Additivity in quintiles of bend angle, and reversibility in quintiles of displacement.

    The bend is the angle between ``phi(b) - phi(a)`` and ``phi(c) - phi(b)``, in degrees, and the
    displacement is ``|phi(b) - phi(a)|``. Without a state embedding, phi is the frozen features.
    """

    def __init__(self, samples: Samples) -> None:
        self._features = samples.dataset.features
        self._triples = {pairing: samples.triples("test", pairing) for pairing in PAIRINGS}
        swapped = self._triples["destroyed"]
        self._moved = steps_moved(samples.dataset, swapped.second, swapped.c)

    def pairs(self) -> Indices:
        return distinct_pairs(triples.pairs() for triples in self._triples.values())

    def _state(self, codes: Codes, states: Indices) -> Floats:
        if codes.states is not None:
            return codes.state(states)
        assert self._features is not None
        return self._features[states].astype(np.float64)

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        for pairing, triples in self._triples.items():
            if len(triples) < BINS:
                continue
            a, b, c = (self._state(codes, corner) for corner in (triples.a, triples.b, triples.c))
            lengths = np.maximum(norms(b - a) * norms(c - b), 1e-300)
            bend = np.degrees(np.arccos(np.clip(((b - a) * (c - b)).sum(axis=1) / lengths, -1, 1)))
            found = residuals(codes, triples)
            for axis, position, error in (
                ("bend", bend, "additivity"),
                ("displacement", norms(b - a), "reversibility"),
            ):
                for number, summary in enumerate(_binned(position, found[error]), 1):
                    for name, value in summary.items():
                        scores.add(f"{axis}_{name}", value, scored_on=pairing, bin=str(number))
            if pairing == "destroyed":
                correlation = rank_correlation(found["additivity"].errors, self._moved)
                if correlation is not None:
                    scores.add("swap_distance_correlation", correlation, scored_on=pairing)
        return scores


GEOMETRY = MeasureSpec("geometry", lambda samples, _: Geometry(samples))
