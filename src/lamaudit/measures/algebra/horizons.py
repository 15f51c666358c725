"""Additivity over longer spans, as ALAM reports it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.algebra.errors import Residuals, additivity
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import PAIRINGS


def _composed(codes: Codes, path: Indices) -> Floats:
    """The composition of a path's steps, half against half, as a scaled sum needs it."""
    if path.shape[1] == 2:
        return codes.of(path[:, 0], path[:, 1])
    middle = path.shape[1] // 2
    return codes.compose(
        _composed(codes, path[:, : middle + 1]), _composed(codes, path[:, middle:])
    )


def path_additivity(codes: Codes, paths: Indices) -> Residuals:
    """The code from end to end of each path of states, against the composition of its steps."""
    blocks = (paths[block] for block in codes.blocks(len(paths)))
    return Residuals.joined(
        additivity(codes.of(path[:, 0], path[:, -1]), _composed(codes, path)) for path in blocks
    )


class Horizons:
    """The code of a span of k transitions against the composition of its k steps.

    A path continues the triple rule: under ``post`` it is pre_i and then k post-states; under
    ``pre`` it is k pre-states and then one post-state.
    """

    def __init__(self, samples: Samples, horizons: Sequence[int] = (2, 4, 8)) -> None:
        dataset = samples.dataset
        onward = np.where(samples.pairings.kept[dataset.following], dataset.following, -1)
        self._paths: dict[tuple[int, str], Indices] = {}
        for horizon in horizons:
            chain = samples.starts("test")[:, None]
            for _ in range(horizon - 1):
                chain = np.column_stack([chain, onward[chain[:, -1]]])
                chain = chain[chain[:, -1] >= 0]
            for pairing in PAIRINGS:
                pre, post = dataset.source[chain], samples.targets[pairing][chain]
                parts = [pre, post[:, -1:]] if samples.rule == "pre" else [pre[:, :1], post]
                path = np.concatenate(parts, axis=1)
                path = path[path[:, 0] != path[:, -1]]
                if len(path):
                    self._paths[horizon, pairing] = path

    def pairs(self) -> Indices:
        paths = self._paths.values()
        steps = [np.stack([path[:, :-1].ravel(), path[:, 1:].ravel()], axis=1) for path in paths]
        return distinct_pairs([*steps, *(path[:, [0, -1]] for path in paths)])

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        for (horizon, pairing), path in self._paths.items():
            found = path_additivity(codes, path)
            add = partial(scores.add, scored_on=pairing, horizon=str(horizon))
            add("additivity", found.median)
            add("additivity_expectation", float(found.numerator.mean()))
        return scores


HORIZONS = MeasureSpec(
    "horizons", lambda samples, settings: Horizons(samples, settings.horizons), ("horizons",)
)
