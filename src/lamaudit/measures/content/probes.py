"""The linear probes: the paper's (Table V), and those on which the ``action`` question rests."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.readings import ProbeData
from lamaudit.measures.fitting.probe import cost_of_width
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

    def inputs(self, seen: Inputs) -> Ridge:
        steps = self.data.steps
        rows = {split: seen(*pairs.T) for split, pairs in steps.pairs.items()}
        return Ridge(rows, steps.weights, by_column=True)

    def predicted(self, inputs: Ridge) -> Floats:
        """The test predictions under the penalty that scores best on validation."""
        target = self.data.in_raw_units
        fits = inputs.wary(inputs.fits, _SLACK)(target.true["train"])
        return max(fits, key=lambda fit: target.explained("val", fit("val"))[0].sum())("test")

    def add_with_source(self, scores: Scores, name: str, inputs: Ridge | None) -> None:
        """Add the score of the linear probe that may use these inputs and the source's features."""
        data = self.data
        ridges = [] if inputs is None else data.ridges(inputs)
        guess = data.probe.blend([data.source_ridge, *ridges])
        # Between codes of one width this cancels. Otherwise it is what idle width can cost.
        missed = 0.0 if inputs is None else cost_of_width(inputs, data.probe.unexplained(guess))
        add_fitted(scores, name, data.scored(guess), missed)

    @cached_property
    def from_source(self) -> Floats:
        return self.predicted(self.inputs(lambda a, b: self.data.steps.frozen(a)))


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

    def fit_shared(self) -> object:
        return self._data.usable and self._paper.from_source

    def _add(self, scores: Scores, inputs: str, found: Floats, each: bool = False) -> None:
        """The paper's score of test predictions and, with ``each``, that of each dimension."""
        target = self._data.in_raw_units
        add_ratio(scores, f"{target.name}_{inputs}", {"test": target.explained("test", found)})
        if each and isinstance(target, Actions):
            for name, value in target.by_part(found, target.dimensions).items():
                scores.add(f"{target.name}_{inputs}[{name}]", value)

    def on_features(self) -> Scores:
        """What the frozen features give, without any model."""
        scores, paper, frozen = Scores(), self._paper, self._data.steps.frozen
        if self._data.usable:
            self._add(scores, "source", paper.from_source, each=True)
            both = paper.inputs(lambda a, b: np.hstack([frozen(a), frozen(b)]))
            self._add(scores, "features", paper.predicted(both))
        return scores

    def score(self, codes: Codes) -> Scores:
        scores, data, paper = Scores(), self._data, self._paper
        if not data.usable:
            return scores
        self._add(scores, "source", paper.from_source)
        paper.add_with_source(scores, LINEAR_SOURCE, None)
        levels: dict[str, Inputs] = {"code": codes.flat}
        if codes.states is not None:
            levels["states"] = lambda a, b: np.hstack([codes.state(a), codes.state(b)])
        for level, seen in levels.items():
            inputs = paper.inputs(seen)
            self._add(scores, level, paper.predicted(inputs), each=level == "code")
            paper.add_with_source(scores, LINEAR_WITH_SOURCE[level], inputs)
        return scores


class PoseProbe:
    """The linear probe from the source's features and z(a, a): what a code gains by the pose."""

    def __init__(self, samples: Samples) -> None:
        self._paper = once_per_data(_PaperRidge, samples)

    def pairs(self) -> Indices:
        return self._paper.data.pairs(with_stills=True)

    def score(self, codes: Codes) -> Scores:
        scores, paper = Scores(), self._paper
        if paper.data.usable:
            still = paper.inputs(lambda a, b: codes.flat(a, a))
            paper.add_with_source(scores, LINEAR_WITHOUT_TARGET, still)
        return scores


PROBE = MeasureSpec("probe", lambda samples, _: LinearProbes(samples), every_level=True)
POSE_PROBE = MeasureSpec("pose-probe", lambda samples, _: PoseProbe(samples))
