"""The linear probes: the paper's (Table V), and those on which the ``action`` question rests."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.readings import ProbeData
from lamaudit.measures.fitting.probe import Guess
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.measure import MeasureSpec, add_fitted, add_ratio, once_per_data
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions

PROBE_UNITS = {"action_r2": "R\N{SUPERSCRIPT TWO}", "balanced_accuracy": "balanced accuracy"}
"""The paper's score of a probe of actions, and the score of a probe of labels, in words."""

LINEAR_SOURCE, LINEAR_WITHOUT_TARGET = "probe_linear_source", "probe_linear_without_target"
LINEAR_WITH_SOURCE = {
    "code": "probe_linear_code_and_source",
    "states": "probe_linear_states_and_source",
}

_SLACK = 2.0
"""The paper's ridge is left as it is on all but far outliers."""

Inputs = Callable[[Indices, Indices], Floats]
"""What a probe sees of (source, target) pairs."""


class _PaperRidge:
    """A ridge on standardised columns, to the action in raw units or to the label."""

    def __init__(self, samples: Samples) -> None:
        self.data = once_per_data(ProbeData, samples)

    def seen(self, inputs: Inputs) -> dict[str, Floats]:
        return {split: inputs(*pairs.T) for split, pairs in self.data.steps.pairs.items()}

    def predicted(self, inputs: Inputs) -> Floats:
        """The test predictions under the penalty that scores best on validation."""
        target, ridge = (
            self.data.in_raw_units,
            Ridge(self.seen(inputs), self.data.steps.weights, True),
        )
        fits = ridge.wary(ridge.fits, _SLACK)(target.true["train"])
        return max(fits, key=lambda fit: target.explained("val", fit("val"))[0].sum())("test")

    @cached_property
    def from_source(self) -> Floats:
        return self.predicted(lambda a, b: self.data.steps.frozen(a))


class LinearProbes:
    """Ridge probes, fitted on real training pairs and scored on test recordings.

    The paper's rows are ``action_r2_INPUT``, pooled in raw units, or ``balanced_accuracy_INPUT``.
    The input is the ``code``, both ``states``, the ``source``'s frozen features, or the
    ``features`` of both frames. A probe can read pose in place of action, so the ``probe_linear_``
    rows give the source's features too, and weigh every dimension of the action alike.
    """

    def __init__(self, samples: Samples) -> None:
        self._paper = once_per_data(_PaperRidge, samples)
        self._data = self._paper.data

    def pairs(self) -> Indices:
        return self._data.pairs()

    def _add(self, scores: Scores, inputs: str, found: Floats, each: bool = False) -> None:
        """The paper's score of test predictions and, with ``each``, that of each dimension."""
        target = self._data.in_raw_units
        add_ratio(scores, f"{target.name}_{inputs}", {"test": target.explained("test", found)})
        if each and isinstance(target, Actions):
            for name, value in target.by_part(found, target.dimensions).items():
                scores.add(f"{target.name}_{inputs}[{name}]", value)

    def _add_linear(self, scores: Scores, name: str, guess: Guess) -> None:
        add_fitted(scores, name, self._data.scored(guess))

    def on_features(self) -> Scores:
        """What the frozen features give, without any model."""
        scores, paper, frozen = Scores(), self._paper, self._data.steps.frozen
        if self._data.usable:
            self._add(scores, "source", paper.from_source, each=True)
            both = paper.predicted(lambda a, b: np.hstack([frozen(a), frozen(b)]))
            self._add(scores, "features", both)
        return scores

    def score(self, codes: Codes) -> Scores:
        scores, data, paper = Scores(), self._data, self._paper
        if not data.usable:
            return scores
        self._add(scores, "code", paper.predicted(codes.flat), each=True)
        self._add(scores, "source", paper.from_source)
        self._add_linear(scores, LINEAR_SOURCE, data.linear_with_source([]))
        ridges = {"code": data.of(codes).code_ridges}
        if codes.states is not None:

            def states(a: Indices, b: Indices) -> Floats:
                return np.hstack([codes.state(a), codes.state(b)])

            self._add(scores, "states", paper.predicted(states))
            ridges["states"] = data.ridges(Ridge(paper.seen(states), data.steps.weights))
        for level, fits in ridges.items():
            self._add_linear(scores, LINEAR_WITH_SOURCE[level], data.linear_with_source(fits))
        return scores


class PoseProbe:
    """The linear probe from the source's features and z(a, a): what a code gains by the pose."""

    def __init__(self, samples: Samples) -> None:
        self._data = once_per_data(ProbeData, samples)

    def pairs(self) -> Indices:
        return self._data.pairs(with_stills=True)

    def score(self, codes: Codes) -> Scores:
        scores, data = Scores(), self._data
        if data.usable:
            guess = data.linear_with_source(data.of(codes).still_ridges)
            add_fitted(scores, LINEAR_WITHOUT_TARGET, data.scored(guess))
        return scores


PROBE = MeasureSpec("probe", lambda samples, _: LinearProbes(samples), every_level=True)
POSE_PROBE = MeasureSpec("pose-probe", lambda samples, _: PoseProbe(samples))
