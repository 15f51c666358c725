"""Can a code tell the true successor from an equally distant impostor, and forward from back?"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.measures.algebra.errors import CLAMP
from lamaudit.measures.algebra.horizons import path_additivity
from lamaudit.measures.codes import Codes, all_finite, distinct_pairs
from lamaudit.measures.fitting.classifiers import Examples, fit_linear, fit_mlp, thinned, whitener
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.settings import SuccessionSettings
from lamaudit.measures.succession.comparisons import PairedComparison, win_rate
from lamaudit.measures.succession.impostors import find_impostors, later_ones
from lamaudit.pairing.context import Timeline
from lamaudit.pairing.edges import preceding

ADJACENCY, DIRECTION = "succession", "direction"
PROBES = {"linear": fit_linear, "mlp": fit_mlp}
STATISTICS = (*PROBES, "additivity")
COVERAGE = "succession_coverage"
"""The item that counts test transitions: all, with an impostor, with a nearer, with a farther."""

RESIDUAL = "residual"
"""The additivity statistic without its normaliser. It is an item, and has no row."""

LEAST_COVERAGE = 0.1
PROBE_WIDTH = 64
_BLOCK_ROWS = 1024


def _in_blocks(function: Callable[[Indices], Floats], rows: Indices) -> Floats:
    """A wide code is never held whole in float64."""
    starts = range(0, len(rows), _BLOCK_ROWS)
    return np.concatenate([function(rows[start : start + _BLOCK_ROWS]) for start in starts])


class Succession:
    """Paired win rates of true transitions on held-out recordings.

    Adjacency (``succession_*``) sets the true pair (b, c) against (b, c') with an impostor c'.
    Direction (``direction_*``) sets it against (c, b). Each has three statistics: a ``linear`` and
    an ``mlp`` probe, fitted on training recordings and stopped on validation ones, and which triple
    has the lower ``additivity`` error: (a, b, c) against (a, b, c'), or against (c, b, a).

    A model with context meets only the impostors that are later than the source. They get the true
    pair's very context, and the recording does not pass through that context to reach them.

    Args:
        transitions: Those that may be tested; all by default.
        features: (S, D) the space in which distances are matched; by default the frozen features.
        later: Keep only the impostors that are later than the source.
    """

    def __init__(
        self,
        dataset: Dataset,
        transitions: Indices | None = None,
        settings: SuccessionSettings | None = None,
        features: Floats | None = None,
        later: bool = False,
    ) -> None:
        again = partial(Succession, dataset, transitions, settings, features, later=True)
        self._for_context = None if later else again
        settings = settings or SuccessionSettings()
        features = dataset.features if features is None else features
        assert features is not None
        self._features = features
        self._pair_comparisons: dict[str, dict[str, PairedComparison]] = {
            ADJACENCY: {},
            DIRECTION: {},
        }
        self._triple_comparisons: dict[str, PairedComparison] = {}
        for split in SPLITS:
            rng, chosen = random_stream("succession", split), dataset.transitions_in(split)
            if transitions is not None:
                chosen = np.intersect1d(chosen, transitions)
            if len(chosen) > settings.succession_transitions:
                chosen = np.sort(rng.choice(chosen, settings.succession_transitions, replace=False))
            found = find_impostors(dataset, features, chosen, settings.succession_tolerance, rng)
            if later:
                found = later_ones(Timeline(dataset), *found)
            self._add_comparisons(dataset, split, chosen, *found)
        if self._coverage[1] < LEAST_COVERAGE * self._coverage[0]:
            del self._pair_comparisons[ADJACENCY]
        self._pair_comparisons = {
            task: splits
            for task, splits in self._pair_comparisons.items()
            if "train" in splits and "test" in splits
        }
        self._triple_comparisons = {
            task: comparison
            for task, comparison in self._triple_comparisons.items()
            if task in self._pair_comparisons and comparison.is_usable
        }

    def _add_comparisons(
        self,
        dataset: Dataset,
        split: str,
        chosen: Indices,
        owner: Indices,
        impostor: Indices,
        weight: Floats,
    ) -> None:
        source, target, group = dataset.source, dataset.target, dataset.group
        true = np.stack([source[owner], target[owner]], axis=1)
        adjacency = PairedComparison(
            true, np.stack([source[owner], impostor], axis=1), weight, group[owner]
        )
        forward = np.stack([source[chosen], target[chosen]], axis=1)
        direction = PairedComparison(
            forward, forward[:, ::-1], np.ones(forward.shape), group[chosen]
        )
        for task, comparison in ((ADJACENCY, adjacency), (DIRECTION, direction)):
            if comparison.is_usable:
                self._pair_comparisons[task][split] = comparison
        if split != "test":
            return
        self._coverage = np.array([len(chosen), len(np.unique(owner)), *weight.sum(axis=0).round()])
        before = preceding(dataset)
        earlier = np.where(before >= 0, source[before], -1)
        for task, comparison, rows in (
            (ADJACENCY, adjacency, owner),
            (DIRECTION, direction, chosen),
        ):
            a = earlier[rows, None]
            triple = np.hstack([a, comparison.true])
            negative = np.hstack([a, comparison.false]) if task == ADJACENCY else triple[:, ::-1]
            distinct = (a[:, 0] >= 0) & (a != np.hstack([comparison.true, comparison.false])).all(
                axis=1
            )
            triples = PairedComparison(triple, negative, comparison.weight, comparison.group)
            self._triple_comparisons[task] = triples.only(distinct)

    def _probe_pairs(self) -> Indices:
        comparisons = [one for splits in self._pair_comparisons.values() for one in splits.values()]
        return distinct_pairs(pairs for one in comparisons for pairs in (one.true, one.false))

    def pairs(self) -> Indices:
        triples = [
            rows for one in self._triple_comparisons.values() for rows in (one.true, one.false)
        ]
        edges = [rows[:, corners] for rows in triples for corners in ([0, 1], [1, 2], [0, 2])]
        return distinct_pairs([self._probe_pairs(), *edges])

    def score(self, codes: Codes) -> Scores:
        if codes.context and self._for_context:
            return self._for_context().score(codes)
        scores = self._coverage_scores()
        if not self._pair_comparisons or not all_finite(codes.values):
            return scores
        whiten = whitener(codes.flat(*self._training_sample().T), PROBE_WIDTH)
        self._probe(lambda pairs: whiten(codes.flat(*pairs.T)), scores)
        for task, comparison in self._triple_comparisons.items():
            true, false = (
                path_additivity(codes, rows) for rows in (comparison.true, comparison.false)
            )
            lead = false.errors - true.errors
            self._record(scores, f"{task}_additivity", comparison.win_counts(lead))
            lead = (false.numerator - true.numerator) / max(true.normaliser.mean(), CLAMP)
            scores.items[f"{task}_{RESIDUAL}"] = comparison.win_counts(lead)
        return scores

    def on_features(self) -> Scores:
        """What the same probes reach from the source's features and the step's, with no model."""
        scores = self._coverage_scores()
        if not self._pair_comparisons:
            return scores

        def parts(pairs: Indices) -> tuple[Floats, Floats]:
            source = self._features[pairs[:, 0]].astype(np.float64)
            return source, self._features[pairs[:, 1]] - source

        pose, step = (whitener(part, PROBE_WIDTH // 2) for part in parts(self._training_sample()))

        def inputs(pairs: Indices) -> Floats:
            source, change = parts(pairs)
            return np.hstack([pose(source), step(change)])

        self._probe(inputs, scores)
        return scores

    def _coverage_scores(self) -> Scores:
        scores = Scores(items={COVERAGE: self._coverage})
        if self._coverage[0]:
            scores.add(COVERAGE, self._coverage[1] / self._coverage[0], scored_on="real")
        return scores

    def _training_sample(self) -> Indices:
        comparisons = [splits["train"] for splits in self._pair_comparisons.values()]
        pairs = np.concatenate([rows for one in comparisons for rows in (one.true, one.false)])
        return pairs[thinned(len(pairs))]

    def _probe(self, inputs: Callable[[Indices], Floats], scores: Scores) -> None:
        for task, splits in self._pair_comparisons.items():
            examples = {
                split: Examples(
                    _in_blocks(inputs, one.true), _in_blocks(inputs, one.false), one.balanced
                )
                for split, one in splits.items()
            }
            for name, fit in PROBES.items():
                score = fit(examples["train"], examples.get("val"))
                true, false = score(examples["test"].true), score(examples["test"].false)
                self._record(scores, f"{task}_{name}", splits["test"].win_counts(true - false))

    @staticmethod
    def _record(scores: Scores, name: str, counts: Floats) -> None:
        scores.items[name] = counts
        scores.add(name, win_rate(counts), scored_on="real")


SUCCESSION = MeasureSpec(
    "succession",
    lambda samples, settings: Succession(
        samples.dataset, np.flatnonzero(samples.pairings.kept), settings
    ),
    settings=("succession_tolerance", "succession_transitions"),
)
